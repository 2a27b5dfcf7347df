"""`cachetop whatif`."""

import click

from cachetop.app import public
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.output.lines import show_json, warn
from cachetop.app.traffic import read_traffic
from cachetop.cycles import without_cycle_search
from cachetop.explain.savings.forecast import Forecast, forecast


@click.command("whatif")
@selects_traffic
@json_option
def command(selection: Selection, as_json: bool) -> None:
    """Price each possible change on the recorded traffic."""
    with read_traffic(selection) as traffic, without_cycle_search():
        result = forecast(traffic.queries, selection.filter)
    if not as_json:
        from cachetop.app.text.forecast import print_forecast

        print_forecast(result)
        return
    show_json(_as_json(result))
    for warning in filter(None, (result.distrust, *result.notes)):
        warn(warning)


def _as_json(result: Forecast) -> public.Json:
    return {
        "calibration": {"reproduced": result.calibration.reproduced, "of": result.calibration.of},
        "baseline": {"hit_ratio": result.baseline.hit_ratio, "spend_usd": public.usd(result.baseline.spend)},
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
            }
            for option in result.changes
        ],
    }
