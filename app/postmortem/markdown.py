"""A post-mortem for a ticket. Logged text stands only in code, where Markdown and HTML leave it alone."""

import re
from collections.abc import Iterator

from cachetop.app.postmortem import bars
from cachetop.app.postmortem.glyphs import quoted
from cachetop.app.postmortem.model import Postmortem
from cachetop.app.postmortem.view import step_title, tool_group_names
from cachetop.app.wording import printable

_WIDTH = 88
_STEPS_SHOWN = 10
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|!#@]")


def postmortem_markdown(post: Postmortem, *, redact: bool = False, prediction: str | None = None) -> str:
    return "\n\n".join(_paragraphs(post.redacted() if redact else post, prediction)) + "\n"


def _paragraphs(post: Postmortem, prediction: str | None) -> Iterator[str]:
    yield f"## Prompt cache {post.record.outcome}"
    yield _escaped(post.headline)
    if post.facts:
        yield "\n".join(f"- {name}: {_code(value)}" for name, value in post.facts)
    drawing = [row.plain for row in bars.map_rows(post, _WIDTH)]
    if drawing:
        gauge = ["", *(row.plain for row in bars.gauge_rows(post.gauge, _WIDTH))] if post.gauge else []
        legend = "   ".join(part.plain for part in bars.legend(post))
        yield _fenced("text", [*drawing, legend, *map(printable, tool_group_names(post)), *gauge])
    for step in post.steps[:_STEPS_SHOWN]:
        yield f"Difference: {_code(step_title(step))}"
        if step.was.spans or step.now.spans:
            sides = zip("-+", (step.was, step.now), strict=True)
            yield _fenced("diff", [f"{sign} {''.join(span.text for span in quoted(side))}" for sign, side in sides])
    if len(post.steps) > _STEPS_SHOWN:
        yield f"And {len(post.steps) - _STEPS_SHOWN} more differences."
    if post.source:
        yield f"**From** {_code(post.source)}"
    if post.fix:
        yield f"**Fix** {_prose(post.fix, post.record.path)}" + (f" ({_escaped(prediction)})" if prediction else "")
    if post.evidence:
        yield "\n".join(f"- {_escaped(line.replace('`', ''))}" for line in post.evidence)


def _prose(sentence: str, path: str | None) -> str:
    """Our own words with their code spans, round a path that may hold the user's keys."""
    # A path such as `model` is also a word of the sentence, and needs no escape.
    if not path or path.isalpha():
        return sentence
    return _code(path).join(sentence.replace(f"`{path}`", path).split(path))


def _escaped(text: str) -> str:
    return _ACTIVE.sub(lambda found: f"\\{found[0]}", printable(text))


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    text = printable(text)
    ticks, pad = _ticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fenced(language: str, lines: list[str]) -> str:
    body = "\n".join(lines)
    return f"{_ticks(body, 3)}{language}\n{body}\n{_ticks(body, 3)}"
