"""`cachetop whatif`."""

import gc

import click

from cachetop.app import public
from cachetop.app.options import Selection, json_option, selects_traffic
from cachetop.app.predictions import Forecast, distrust, forecast, hit_ratio
from cachetop.app.traffic import read_traffic, warn


@click.command("whatif")
@selects_traffic
@json_option
def command(selection: Selection, as_json: bool) -> None:
    """Price each possible change on the recorded traffic."""
    with read_traffic(selection) as traffic:
        # The replay makes no cycles, and the collector would walk all its prefixes again and again.
        gc.disable()
        try:
            result = forecast(traffic.queries, selection.filter)
        finally:
            gc.enable()
    if not as_json:
        from cachetop.app.forecast_text import print_forecast

        print_forecast(result)
        return
    click.echo(public.as_json(_as_json(result), indent=2))
    for warning in (*distrust(result.calibration), *result.notes):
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
                "hit_ratio": hit_ratio(result.baseline, option),
                "spend_usd": public.usd(result.spend(option)),
                "saving_usd": public.usd(option.saving),
                "advice": option.advice,
            }
            for option in result.options
        ],
    }
