import pytest

from cachetop.collectors.capture.proxy.upstreams import ANTHROPIC, CHATGPT, GEMINI, OPENAI, by_vendor, fixed
from cachetop.collectors.capture.run import agents
from cachetop.errors import CachetopError

VERSIONED = {"anthropic-version": "2023-06-01"}


@pytest.mark.parametrize(
    ("target", "headers", "expected"),
    [
        ("/v1/messages?beta=true", {}, f"{ANTHROPIC}/v1/messages?beta=true"),
        ("/messages", VERSIONED, f"{ANTHROPIC}/v1/messages"),
        ("/v1/v1/messages", VERSIONED, f"{ANTHROPIC}/v1/messages"),
        ("/v1/models", VERSIONED, f"{ANTHROPIC}/v1/models"),
        ("/api/hello", VERSIONED, f"{ANTHROPIC}/api/hello"),
        ("/v1/chat/completions", {}, f"{OPENAI}/v1/chat/completions"),
        ("/responses/compact", {}, f"{OPENAI}/v1/responses/compact"),
        ("/v1/completions", {}, f"{OPENAI}/v1/completions"),
        ("/v1/models", {"user-agent": "AsyncOpenAI/Python 3.76"}, f"{OPENAI}/v1/models"),
        ("/v1/responses", {"chatgpt-account-id": "1"}, f"{CHATGPT}/responses"),
        ("/v1beta/models/g:generateContent", {}, f"{GEMINI}/v1beta/models/g:generateContent"),
        ("/v1/models", {"x-goog-api-key": "k"}, f"{GEMINI}/v1/models"),
        ("/v1/models", {"authorization": "Bearer whose"}, None),
    ],
)
def test_the_vendor_is_chosen_only_where_it_is_clear(target, headers, expected):
    assert by_vendor(target, headers) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("upstream", "target", "paths"),
    [
        ("/api", "/v1/responses", ["/api/v1/responses"]),
        ("/api/v1/", "/v1/responses?a=/v1/v1/", ["/api/v1/responses?a=/v1/v1/"]),
        ("/v1", "/messages", ["/v1/messages"]),
        ("", "/v1/v1/messages", ["/v1/messages"]),
        ("/v1", "/v1/v1/messages", ["/v1/messages"]),
        ("/gateway", "/messages?beta=true", ["/gateway/v1/messages?beta=true", "/gateway/messages?beta=true"]),
        ("", "/chat/completions", ["/chat/completions", "/v1/chat/completions"]),
        ("/v1beta/openai", "/chat/completions", ["/v1beta/openai/chat/completions"]),
        ("/v1beta/openai", "/v1/chat/completions", ["/v1beta/openai/v1/chat/completions"]),
    ],
)
def test_a_base_url_may_have_v1_or_not(upstream, target, paths):
    assert fixed(f"http://llm{upstream}")(target, {}) == [f"http://llm{path}" for path in paths]


@pytest.fixture
def configure_codex(home):
    (home / "codex").mkdir()
    return (home / "codex/config.toml").write_text


@pytest.mark.parametrize(
    ("config", "arguments", "setting", "url"),
    [
        ("", [], "openai_base_url", f"{OPENAI}/v1"),
        ('openai_base_url = "http://a/v1"', ["exec"], "openai_base_url", "http://a/v1"),
        ('openai_base_url = "http://a"', ["exec", "-c", "openai_base_url=http://b"], "openai_base_url", "http://b"),
        ("", ['--config=openai_base_url="http://b"'], "openai_base_url", "http://b"),
        (
            '[model_providers.x]\nbase_url = "http://c"',
            ["-cmodel_provider=x"],
            "model_providers.x.base_url",
            "http://c",
        ),
    ],
)
def test_codex_is_forwarded_to_the_server_that_it_would_have_called(configure_codex, config, arguments, setting, url):
    configure_codex(config)
    server = agents.codex_server(arguments)
    assert (server.setting, server.url) == (setting, url)
    command = server.command_with("http://proxy", ["codex", *arguments], 0)
    assert agents.codex_server(command[1:]).url == "http://proxy"


@pytest.mark.parametrize(("config", "arguments"), [("", ["--oss"]), ('model_provider = "x"', []), ("= broken", [])])
def test_codex_is_left_alone_where_its_server_is_not_certain(configure_codex, config, arguments):
    configure_codex(config)
    with pytest.raises(CachetopError):
        agents.codex_server(arguments)


def test_a_chatgpt_login_never_goes_to_the_server_in_the_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://gateway/openai/v1")
    route = agents.codex_server([]).route("http://gateway")
    assert route("/openai/v1/responses", {}) == ["http://gateway/openai/v1/responses"]
    assert route("/openai/v1/responses", {"chatgpt-account-id": "1"}) == [f"{CHATGPT}/responses"]


def test_an_agent_is_found_behind_a_package_runner():
    assert agents.position_of("codex", ["npx", "-y", "@openai/codex@latest", "exec"]) == 2
    assert agents.position_of("codex", ["echo", "codex"]) is None


def test_gemini_gets_a_base_url_only_where_it_would_accept_one(home, monkeypatch):
    monkeypatch.chdir(home)
    assert "selectedType" in agents.why_gemini_takes_no_base_url(["gemini"])
    (home / ".gemini").mkdir()
    settings = home / ".gemini/settings.json"
    settings.write_text('{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    assert "uses oauth-personal" in agents.why_gemini_takes_no_base_url(["gemini"])
    settings.write_text('// mine\n{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    assert agents.why_gemini_takes_no_base_url(["gemini"]) is None
