"""`cachetop why`."""

from pathlib import Path

import click
from msgspec.structs import replace

from cachetop.app.options import Selection, selects_traffic
from cachetop.app.output.lines import show
from cachetop.app.postmortem.output import output_options, print_postmortem
from cachetop.app.traffic import read_traffic
from cachetop.errors import CachetopError
from cachetop.explain.postmortem.load import load_postmortem
from cachetop.explain.postmortem.model import Postmortem
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries


@click.command("why")
@selects_traffic
@click.option("--id", "name", metavar="ID", help="This request; the start of its id is enough.")
@click.option(
    "--source",
    type=click.Path(exists=True, path_type=Path),
    metavar="DIR",
    help="Name the line of code in DIR that produced the changed text.",
)
@output_options
def command(selection: Selection, name: str | None, source: Path | None, **form: bool) -> None:
    """Explain a miss: the costliest, by default."""
    with read_traffic(selection) as traffic:
        queries, chosen = traffic.queries, selection.filter
        name = _full_id(queries, name) if name else _costliest_miss(queries, chosen)
        post = load_postmortem(queries, name) if name else None
        if post is None:
            show(f"No miss in {plural(queries.totals(chosen).requests, 'request')}.", err=form["as_json"])
            if form["as_json"]:
                show("null")
            return
        if source:
            post = replace(post, source=_source_line(post, source, quote=not form["redact"]))
        print_postmortem(_with_prediction(queries, chosen, post), **form)


def _costliest_miss(queries: Queries, chosen: Filter) -> str | None:
    return next((miss.id for miss in queries.ranked(replace(chosen, misses=True), "wasted", 1)), None)


def _full_id(queries: Queries, name: str) -> str:
    if queries.record(name):
        return name
    found = queries.starting_with(name, 2)
    if len(found) != 1:
        raise CachetopError(f"{'several requests have' if found else 'no request has'} an id that starts {name!r}")
    return found[0].id


def _with_prediction(queries: Queries, chosen: Filter, post: Postmortem) -> Postmortem:
    from cachetop.explain.savings.predictions import predict_fix

    return post.with_prediction(predict_fix(queries, chosen, post.record.problem)) if post.record.problem else post


def _source_line(post: Postmortem, root: Path, *, quote: bool) -> str:
    from cachetop.audit.origin import find_origin

    step = post.steps[0] if post.steps else None
    if step is None or step.offset is None:
        called = f" The request was sent from {post.call_site}." if post.call_site else ""
        return f"cannot tell: there is no changed text to look for.{called}"
    framework = next((value for name, value in post.facts if name == "framework"), None)
    origin = find_origin(root, before=step.before, after=step.after, call_site=post.call_site, framework=framework)
    if origin.place is None:
        return f"cannot tell: {origin.note}" if quote or origin.is_library else "cannot tell"
    line = f"{origin.place}: {origin.code}" if quote and origin.code else origin.place
    return f"{line}  ({origin.note})" if quote or origin.is_library else line
