"""A capture names an agent as the reader of its own log does."""

import pytest

from cachetop.collectors.wire.agents import agent_in


@pytest.mark.parametrize(
    ("user_agent", "name", "version"),
    [
        ("opencode/1.19.5 ai-sdk/provider-utils/4.0", "opencode", "1.19.5"),
        ("opencode/latest/2.2.5/cli", "opencode", "2.2.5"),
        ("QwenCode/0.24.4 (linux; x64)", "Qwen Code", "0.24.4"),
        ("claude-cli/0.24.4 (external, cli)", "Qwen Code", "0.24.4"),
        ("claude-cli/0.2.125 (external, cli)", "Claude Code", "0.2.125"),
        ("claude-cli/2.1.358 (external, cli)", "Claude Code", "2.1.358"),
    ],
)
def test_an_agent_is_known_by_its_user_agent(user_agent, name, version):
    assert agent_in({"user-agent": user_agent})[:2] == (name, version)
