import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch home, so that no test sees this computer's logs, settings or keys."""
    scratch = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        inherited = name.startswith(
            (
                "ANTHROPIC_",
                "OPENAI_",
                "AWS_",
                "CACHETOP_",
                "CLAUDE_CODE_",
                "GEMINI_",
                "XDG_",
                "OTEL_",
                "PG",
                "PI_",
                "OPENCLAW_",
                "COPILOT_",
                "CLINE_",
                "QWEN_",
                "KIMI_",
                "MSWEA_",
                "APPDATA",
            )
        )
        if inherited or name.upper().endswith("_PROXY") or name in {"NO_COLOR", "FORCE_COLOR", "COLUMNS"}:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(scratch))
    monkeypatch.setenv("CACHETOP_HOME", str(scratch / "cachetop"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(scratch / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(scratch / "codex"))
    return scratch
