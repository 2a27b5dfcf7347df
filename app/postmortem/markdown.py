"""A post-mortem for a ticket. Logged text stands only in code, where Markdown and HTML leave it alone."""

from collections.abc import Iterator

from cachetop.app.output.markdown import bullets, code, fenced, filled, page, prose
from cachetop.app.postmortem import bars
from cachetop.app.postmortem.glyphs import quoted, step_title
from cachetop.explain.postmortem.model import Postmortem, Step

_WIDTH = 88
_STEPS_SHOWN = 10


def postmortem_markdown(post: Postmortem, *, redact: bool = False) -> str:
    """The whole post-mortem. With `redact`, it holds no prompt text."""
    return page(_paragraphs(post.redacted() if redact else post))


def difference_paragraphs(step: Step, remark: str = "") -> Iterator[str]:
    """Where two requests differ, and both sides if their text is kept."""
    yield filled("Difference: {}{}", code(step_title(step)), remark)
    if step.was.spans or step.now.spans:
        sides = zip("-+", (step.was, step.now), strict=True)
        yield fenced("diff", [f"{sign} {''.join(span.text for span in quoted(side))}" for sign, side in sides])


def _paragraphs(post: Postmortem) -> Iterator[str]:
    yield filled("## Prompt cache {}", post.record.outcome)
    yield post.headline
    if post.facts:
        yield bullets(filled("{}: {}", name, code(value)) for name, value in post.facts)
    drawing = [row.plain for row in bars.map_rows(post, _WIDTH)]
    if drawing:
        gauge = ["", *(row.plain for row in bars.gauge_rows(post.gauge, _WIDTH))] if post.gauge else []
        legend = "   ".join(part.plain for part in bars.legend(post))
        yield fenced("text", [*drawing, legend, *bars.tool_group_names(post), *gauge])
    for step in post.steps[:_STEPS_SHOWN]:
        yield from difference_paragraphs(step, " (reshaped)" if post.reshaped else "")
    if len(post.steps) > _STEPS_SHOWN:
        yield f"And {len(post.steps) - _STEPS_SHOWN} more differences."
    for name, sentence in (("Read", post.read_stop), ("Seen", post.trigger)):
        if sentence:
            yield filled("**{}** {}", name, sentence)
    if post.source:
        yield filled("**From** {}", code(post.source))
    if post.fix:
        predicted = f" ({post.prediction.phrase})" if post.prediction else ""
        yield filled("**Fix** {}{}", prose(post.fix, post.record.path), predicted)
    if post.evidence:
        yield bullets(line.replace("`", "") for line in post.evidence)
