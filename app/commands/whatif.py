"""`cachetop whatif`."""

import io
import shlex
from contextlib import suppress
from pathlib import Path

import click

from cachetop.app import public
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.output.lines import show, show_json, warn
from cachetop.app.text.plans import HOW_TO_APPLY
from cachetop.app.traffic import read_traffic
from cachetop.changes.plan_file import plan_text
from cachetop.cycles import without_cycle_search
from cachetop.errors import CachetopError, reason_for
from cachetop.explain.savings.forecast import Forecast, forecast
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
@json_option
def command(selection: Selection, save: Path | None, everything: bool, as_json: bool) -> None:
    """Plan the changes that lower the bill, and price each on the recorded traffic."""
    if save:
        _refuse_to_replace_data(save)
    with read_traffic(selection) as traffic, without_cycle_search():
        result = forecast(traffic.queries, selection.filter)
    said = _saved(result, save) if save else [HOW_TO_APPLY] if any(plan.saved for plan in result.plans) else []
    if not as_json:
        from cachetop.app.text.forecast import print_forecast

        print_forecast(result, everything=everything, how_to_apply=said)
        return
    show_json(_as_json(result))
    for warning in filter(None, (result.distrust, *result.notes)):
        warn(warning)
    if save:
        show(*said, err=True)


def _refuse_to_replace_data(path: Path) -> None:
    """`whatif --save before.jsonl`, with the plan's name forgotten, must not destroy the log."""
    with suppress(OSError), path.open("rb") if path.is_file() else io.BytesIO() as file:
        if (opening := file.read(_OPENING_BYTES)) and b'"cachetop_plan"' not in opening:
            raise CachetopError(f"--save would replace {path}, which is no plan; name the plan: --save cache-plan")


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
    return {
        "calibration": {"reproduced": result.calibration.reproduced, "of": result.calibration.of},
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
            }
            for option in result.changes
        ],
    }
