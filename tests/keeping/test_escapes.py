"""No field of a record can drive the terminal, or be live in Markdown or HTML."""

import io
import os
import re

import pytest
from markdown_it import MarkdownIt
from rich.text import Text

from cachetop.app.output.console import plain_console
from cachetop.app.output.lines import show, style
from cachetop.app.output.markdown import bullets, page
from tests.core.traffic import Log, cachetop, prose, request, tool

pytestmark = pytest.mark.slow

EVIL = "\x1b]0;owned\x07\x9b2J\u202e\n# <img src=x onerror=alert(1)>`[a](b)"
OWN_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    log = Log()
    for number in range(4):
        odd = tool("look") | {"name": f"look{EVIL}", "input_schema": {EVIL: number}}
        about = dict.fromkeys(("service", "session", "tenant", "call_site", "framework"), EVIL)
        labels = {EVIL: EVIL, "release": f"{number // 2}{EVIL}"}
        line = log.send(
            request(prose(number, 20) + EVIL, mark=None, tools=[odd]),
            labels=labels,
            **about,
        )
        line["response"] |= {"id": f"{number}{EVIL}"}
        line["response"]["model"] += EVIL * (number == 0)
    return log.write(tmp_path_factory.mktemp("hostile") / "log.jsonl")


COMMANDS = [
    *("report", "report --by session", f"report --by\0{EVIL}", "report --html -", "why", "why --hex", "why --json"),
    *(
        "context",
        "whatif",
        f"compare --before\0release=0{EVIL}\0--after\0release=1{EVIL}",
        "check",
        "doctor",
        "status",
        "export",
        "export --csv",
        "top",
    ),
]


@pytest.mark.parametrize("command", [*COMMANDS, "tail -"])
def test_no_command_prints_a_control_character(hostile, command):
    arguments = [word for part in command.split("\0") for word in ([part] if EVIL in part else part.split())]
    paths = [] if command == "tail -" else [hostile]
    done = cachetop(*arguments, *paths, input=hostile.read_text(), env=os.environ | {"FORCE_COLOR": "1"})
    printed = OWN_COLOURS.sub("", done.stdout + done.stderr)
    assert (done.returncode < 2, bool(done.stdout)) == (True, True), done.stderr
    assert (re.findall("[\x1b\x07\x9b\u202e]|\n# <", printed), "--html" in command and "<img" in printed) == ([], False)


@pytest.mark.parametrize("command", ["why", "report", f"report\0--by\0{EVIL}"])
def test_markdown_holds_no_html_link_or_heading_of_a_logs(hostile, command):
    text = cachetop(*command.split("\0"), hostile, "--markdown").stdout
    shown = MarkdownIt("commonmark").enable("table").render(text)
    assert ("onerror" in shown, re.findall("<img|<a |\x1b", shown), shown.count("<h1>") <= 1) == (True, [], True)


def test_a_field_that_no_caller_escaped_stays_text(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    show(style("\x1b[31m\n", bold=True) + "\ud800]")
    assert capsys.readouterr().out == "\x1b[1m\\x1b[31m\\n\x1b[0m\\ud800]\n"
    plain_console(printed := io.StringIO(), 80).print(Text("\x1b]0;a"))
    assert printed.getvalue() == "\\x1b]0;a\n"
    assert page(["<b>", bullets(["<i>"])]) == "\\<b\\>\n\n- \\<i\\>\n"
