"""`report --markdown` and `report --html`, the latter in headless Chromium."""

import os
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.core.traffic import Log, cachetop, prose, request, tool, turns
from tests.reports.support import Fleet, run, run_json

pytestmark = pytest.mark.slow

HOSTILE = "</title><script>document.title=1</script><img src=//x.invalid/a>`|[a](//x.invalid) *b* ~~c~~ {{7*7}}\x1b[2J"[
    :100
]
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1200, "height": 900}


@pytest.fixture(scope="module")
def deploys(tmp_path_factory):
    log = Fleet().serve(40, "v41").serve(40, "v42").serve(120, "v43", stale={"b-3": "v42"})
    return log.write(tmp_path_factory.mktemp("deploys") / "log.jsonl")


@pytest.fixture
def hostile(tmp_path):
    log = Fleet(faulty=(HOSTILE,))
    log.serve(20, "v1", service=HOSTILE, tenant=HOSTILE).serve(20, HOSTILE, service=HOSTILE)
    for count, kind in ((1, "integer"), (2, "number")):
        odd = tool("lookup")
        odd["input_schema"]["properties"][HOSTILE] = {"type": kind}
        log.send(request(turns(count), tools=[odd]))
    return log.write(tmp_path / "log.jsonl")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Writes a report and opens it. Afterwards, nothing else has been loaded and nothing has gone wrong."""
    context, seen = browser.new_context(viewport=DESKTOP, offline=True), []
    file = tmp_path / "report.html"

    def opened(*arguments):
        run("report", *arguments, "--html", file)
        page = context.new_page()
        page.on("request", lambda request: seen.append(request.url))
        page.on("console", lambda message: seen.append(message.text))
        page.goto(file.as_uri())
        return page

    yield opened
    context.close()
    assert set(seen) == {file.as_uri()}


def test_the_page_tells_the_story(visit, deploys):
    page, figures = visit(deploys), run_json("report", deploys)["totals"]
    assert f"${figures['spend_usd']:.2f}" in page.locator(".figures").inner_text()
    problem = page.locator(".problem").first
    assert problem.locator(".findings li").all_inner_texts() == [
        "began with v42",
        "fixed in v43",
        "still on host b-3, which runs v42",
    ]
    assert "Current time: 2026-12-01" in problem.locator(".now").first.inner_text()
    assert problem.locator(".now mark").count() and "a month" in problem.locator(".cost").inner_text()
    assert run_json("report", deploys)["problems"][0]["fix"].replace("`", "") in problem.locator(".fix").inner_text()


def test_a_release_is_marked_where_the_waste_begins(visit, deploys):
    chart = visit(deploys).locator(".chart").first
    assert chart.locator("text.release:visible").all_text_contents() == ["v43", "v42"]
    bar, mark = (chart.locator(name).first.bounding_box() for name in ("rect.waste", "line.release"))
    assert abs(mark["x"] - bar["x"]) < 2 * bar["width"]


@pytest.mark.parametrize("log", ["deploys", "hostile"])
def test_it_fits_a_phone_with_text_that_can_be_read(visit, request, log):
    page = visit(request.getfixturevalue(log), "--by", "tenant")
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    boxes = [label.bounding_box() for label in page.locator("svg text:visible").all()]
    assert boxes and all(box["height"] >= 11 and 0 <= box["x"] <= PHONE["width"] - box["width"] for box in boxes)


def test_it_is_dark_on_a_dark_screen_and_light_on_paper(visit, deploys):
    page = visit(deploys)

    def is_light(**media):
        page.emulate_media(**media)
        ink, paper = (
            int(page.evaluate(f"getComputedStyle(document.body).{part}")[4:].split(",")[0])
            for part in ("color", "backgroundColor")
        )
        assert abs(ink - paper) > 180
        return paper > ink

    assert [is_light(color_scheme="light"), is_light(color_scheme="dark"), is_light(media="print")] == [
        True,
        False,
        True,
    ]


def test_logged_text_stays_text_in_html(visit, hostile):
    page = visit(hostile, "--by", "tenant")
    assert page.locator("script, img, a").count() == 0
    assert HOSTILE[:90] in page.locator("td.name").all_inner_texts()[-1] + page.locator("td.name").first.inner_text()
    assert HOSTILE[:90] in page.locator(".findings").first.inner_text()


def test_logged_text_stays_text_in_markdown(hostile):
    text = run("report", hostile, "--by", "tenant", "--markdown")
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert [tag for tag in ("<script", "<img", "<a ", "<em>", "<s>", "\x1b") if tag in html] == []
    assert html.count("<td") == 2 * 9
    assert "{{7*7}}" in html


def test_markdown_has_each_problems_diff_and_fix(deploys):
    text = run("report", deploys, "--markdown")
    for phrase in (
        "- began with v42\n",
        "```diff\n- You are bot.",
        "\n+ You are bot.⏎Current time: 2026",
        "**Fix:** ",
        "| 2026-12-01 | 200 |",
    ):
        assert phrase in text


@pytest.mark.parametrize("form", ["", "--json", "--markdown", "--html -"])
def test_redact_leaves_out_all_prompt_text(tmp_path, form):
    log = Log()
    for count, kind in ((1, "integer"), (2, "number")):
        secret = tool("mcp__payroll__lookup")
        secret["input_schema"]["properties"]["salary"] = {"type": kind}
        log.send(request(turns(count), tools=[secret]), service="a")
    for count in (1, 2):
        log.send(request(turns(count, "b"), f"Merger at 14:32:0{count} {prose('b', 3000)}"), service="b")
    for count in (1, 2):
        tools = [tool("mcp__layoffs__list"), tool("clock")][-count:]
        log.send(request(turns(count, "c"), prose("c", 3000), tools=tools), service="c")
    path = log.write(tmp_path / "log.jsonl")
    words = ("payroll", "salary", "Merger", "layoffs", "lantern", "integer")
    assert "salary" in run("report", path, "--json")
    shown = run("report", path, "--redact", *form.split())
    assert ("tools[0]" in shown, [word for word in words if word in shown]) == (True, [])


@pytest.mark.parametrize("form", ["--markdown", "--html -"])
def test_odd_histories_make_a_page(tmp_path, form):
    assert "No requests" in run("report", *form.split())
    log = Fleet().serve(4, "v42")
    for line in log.lines:
        line["response"]["model"] = "claude-opus-5-99"
    assert "unpriced" in run("report", log.write(tmp_path / "unpriced.jsonl"), *form.split())
    del log.lines[0]["ts"]
    assert "until " in run("report", log.write(tmp_path / "mixed.jsonl"), *form.split())
    for line in log.lines[1:]:
        del line["ts"]
    assert "Requests with no times" in run("report", log.write(tmp_path / "untimed.jsonl"), *form.split())


def test_a_page_sums_the_groups_that_it_does_not_list(tmp_path):
    log = Log()
    for user in range(80):
        log.usage(0, 100, labels={"user": f"u{user}"})
    assert "| 30 more | 30 |" in run("report", log.write(tmp_path / "log.jsonl"), "--by", "user", "--markdown")


def test_the_page_never_replaces_a_log(tmp_path):
    path = Fleet().serve(2, "v41").write(tmp_path / "log.jsonl")
    before = path.read_bytes()
    assert (cachetop("report", "--html", path).returncode, path.read_bytes()) == (2, before)
    done = cachetop("report", path, "--html", tmp_path / "absent" / "report.html")
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)
