"""Photographs the top of an HTML report for docs/deploys.md: TZ=UTC python -m screenshots.report"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.core.traffic import cachetop, write_lines
from tests.reports.week import week


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "week.html")
        cachetop("report", write_lines(Path(folder, "week.jsonl"), week()), "--html", file, check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 1616})
        page.goto(file.as_uri())
        page.screenshot(path=Path(__file__).with_name("report.png"))


if __name__ == "__main__":
    main()
