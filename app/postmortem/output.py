"""Prints a post-mortem in the form that a command was asked for."""

import click
from msgspec.structs import replace

from cachetop.app import public
from cachetop.app.options import Command, json_option, redact_option
from cachetop.app.output.lines import show, show_json
from cachetop.explain.postmortem.model import Postmortem

_STEPS_PRINTED = 5


def output_options(command: Command) -> Command:
    """Adds the options that `print_postmortem` takes."""
    hex_view = click.option("--hex", "hex_view", is_flag=True, help="Show the differing bytes in hex.")
    markdown = click.option("--markdown", is_flag=True, help="Print Markdown, for a ticket.")
    return json_option(markdown(hex_view(redact_option(command))))


def print_postmortem(post: Postmortem, *, as_json: bool, markdown: bool, hex_view: bool, redact: bool) -> None:
    """Prints it as JSON, as Markdown or for the terminal."""
    if as_json and markdown:
        raise click.UsageError("choose --json or --markdown, not both")
    post = post.redacted() if redact else post
    if as_json:
        show_json(_postmortem_json(post))
    elif markdown:
        from cachetop.app.postmortem.markdown import postmortem_markdown

        show(*postmortem_markdown(post).splitlines())
    else:
        _print_view(post, hex_view)


def _print_view(post: Postmortem, hex_view: bool) -> None:
    from cachetop.app.output.console import terminal
    from cachetop.app.postmortem.view import PostmortemView

    if (unshown := len(post.steps) - _STEPS_PRINTED) > 0:
        note = f"At least {unshown} more differences follow these."
        post = replace(post, steps=post.steps[:_STEPS_PRINTED], evidence=(note, *post.evidence))
    terminal().print(PostmortemView(post, hex_view=hex_view))


def _postmortem_json(post: Postmortem) -> public.Json:
    first = next((step for step in post.steps[:1] if step.was.spans or step.now.spans), None)
    return public.record_json(post.record) | {
        "was": first.was.text if first else None,
        "now": first.now.text if first else None,
        "fix": post.fix,
        "summary": post.headline,
        "source": post.source,
        "read_stopped": post.read_stop,
        "reshaped": post.reshaped,
    }
