"""`cachetop whatif`."""

import io
import shlex
from contextlib import suppress
from pathlib import Path

import click

from cachetop.app import public
from cachetop.app.forecasting import names_a_trace, trace_forecast, traffic_forecast
from cachetop.app.options import Selection, json_option, selects_traffic, token_count
from cachetop.app.output.lines import show, show_json, warn
from cachetop.app.text.plans import HOW_TO_APPLY
from cachetop.changes.plan_file import plan_text
from cachetop.cycles import without_cycle_search
from cachetop.domain.problems.totals import Totals
from cachetop.errors import CachetopError, reason_for
from cachetop.explain.savings.forecast import Forecast
from cachetop.explain.savings.hit_ratio import hit_ratio
from cachetop.explain.savings.sizing import Resizing, Sizing
from cachetop.explain.wording import plural

_OPENING_BYTES = 100


@click.command("whatif")
@selects_traffic
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the plan's automatic steps to FILE, for --apply.",
)
@click.option("--all", "everything", is_flag=True, help="Also list the changes that save nothing.")
@click.option(
    "--capacity",
    "capacities",
    type=token_count,
    multiple=True,
    metavar="TOKENS",
    help="Predict a server of your own with a cache of this size, such as 32768 or 2M; may be repeated.",
)
@click.option("--scrape", multiple=True, metavar="URL", help="Take the capacity from this vLLM or SGLang server.")
@json_option
def command(
    selection: Selection, save: Path | None, everything: bool, capacities: tuple[int, ...], scrape: tuple[str, ...],
    as_json: bool,
) -> None:  # fmt: skip
    """Plan the changes that lower the bill, and price each on the recorded traffic."""
    replaces_a_plan = save is not None and _holds_a_plan(save)
    with without_cycle_search():
        if names_a_trace(selection, scrape):
            result = trace_forecast(selection, capacities)
        else:
            result = traffic_forecast(selection, capacities, scrape, to_apply=save is not None)
    if replaces_a_plan and result.lacks_applied_steps:
        raise CachetopError(
            f"--save would replace {save} with a plan that lacks the steps already applied to these requests; "
            "record without --apply, or name another file"
        )
    said = _saved(result, save) if save else [HOW_TO_APPLY] if any(plan.saved for plan in result.plans) else []
    if not as_json:
        from cachetop.app.text.forecast import print_forecast

        print_forecast(result, everything=everything, how_to_apply=said)
        return
    show_json(_as_json(result))
    of_servers = [note for server in result.servers for note in server.notes]
    for warning in filter(None, (result.distrust, *result.notes, *of_servers)):
        warn(warning)
    if save:
        show(*said, err=True)


def _holds_a_plan(path: Path) -> bool:
    """Refuses any other content: `whatif --save before.jsonl`, with the plan's name forgotten, must keep the log."""
    with suppress(OSError), path.open("rb") if path.is_file() else io.BytesIO() as file:
        if (opening := file.read(_OPENING_BYTES)) and b'"cachetop_plan"' not in opening:
            raise CachetopError(f"--save would replace {path}, which is no plan; name the plan: --save cache-plan")
        return bool(opening)
    return False


def _saved(result: Forecast, path: Path) -> list[str]:
    """Writes the file, and returns what to say of it."""
    plans = [plan.saved for plan in result.plans if plan.saved]
    try:
        path.write_text(plan_text(plans))
    except OSError as error:
        raise CachetopError(f"cannot write {path}: {reason_for(error)}") from error
    if not (steps := sum(len(plan.changes) for plan in plans)):
        return [f"Wrote {path}. It has no step that cachetop can apply, so it changes nothing."]
    return [f"Wrote {plural(steps, 'automatic step')}. Next: cachetop run --apply {shlex.quote(str(path))} -- COMMAND"]


def _as_json(result: Forecast) -> public.Json:
    of_servers = [server.calibration for server in result.servers if server.calibration and not server.is_priced]
    calibrations = [result.calibration, *of_servers]
    return {
        "calibration": {name: sum(getattr(each, name) for each in calibrations) for name in ("reproduced", "of")},
        "baseline": {"hit_ratio": result.baseline.hit_ratio, "spend_usd": public.usd(result.baseline.spend)},
        "plan": public.plan_json(result.plans, result.baseline),
        "options": [
            {
                "change": option.change,
                "service": option.service,
                "path": option.path,
                "hit_ratio": option.hit_ratio,
                "spend_usd": public.usd(option.spend),
                "saving_usd": public.usd(option.saving),
                "advice": option.advice,
                "saving_usd_per_month": public.usd(option.usd_per_month),
                "agent": option.agent,
                **dict.fromkeys(("model", "capacity_tokens", "saving_seconds")),
            }
            for option in result.changes
        ]
        + [_resizing_json(option, server, result.baseline) for server in result.servers for option in server.options],
        "servers": list(map(public.server_json, result.servers)),
    }


def _resizing_json(option: Resizing, server: Sizing, baseline: Totals) -> public.Json:
    """As for any option, the spend and the hit ratio are those of all the chosen traffic."""
    return {
        "change": option.change,
        "service": option.service,
        "path": option.path,
        "hit_ratio": hit_ratio(baseline, option.effect),
        "spend_usd": None if baseline.spend is None else public.usd(baseline.spend + option.effect.dollars),
        "saving_usd": public.usd(-option.effect.dollars) if server.is_priced else None,
        "advice": option.advice,
        "saving_usd_per_month": None,
        "agent": None,
        "model": server.model,
        "capacity_tokens": option.capacity,
        "saving_seconds": public.seconds(option.seconds),
    }
