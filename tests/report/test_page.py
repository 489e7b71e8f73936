import shutil
import subprocess
import sys

import pytest

from mmpipe.audit.summary import Failure
from mmpipe.report import plots
from mmpipe.report.headline import headline
from mmpipe.report.page import render_page
from mmpipe.storage.parts import read_finished
from tests.report.runs import (
    CONTRADICTORY,
    MALFORMED,
    MANY_FIT,
    ONE_FITS,
    OUT_OF_RANGE,
    WRONG_SECRET,
    page_of,
    run,
)

MARKUP = "<img src=x onerror=document.title='owned'>"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (path := next(found, None)) is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path, args=OFFLINE)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run with markup wherever a user's text can go: its summary, and its page's address."""
    folder = tmp_path_factory.mktemp("hostile")
    symbols = {"length": 2, "alphabet": ["<b>", "<i>"]}
    records = [
        *[ONE_FITS | {"level": "easy"}] * 1234,
        *[MANY_FIT | {"level": MARKUP}] * 56,
        CONTRADICTORY | {"id": f"</h3>{MARKUP}"},
        WRONG_SECRET | {"id": "x" * 5000},
        {"history": [[MARKUP, 1, 0]]},
        {"rules": symbols, "history": [["<b> <i>", 1, 1]]},
        OUT_OF_RANGE,
    ]
    settings = "output.group_by=[level]", "verify.explain=true"
    summary = run(folder, {"<svg onload=alert(1)>.jsonl": records}, *settings)
    return summary, (folder / "out" / "_report.html").as_uri()


def test_a_browser_finds_the_figures_of_the_summary(browser, hostile):
    summary, address = hostile
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert page.inner_text("h1") == str(headline(summary))
    others = {"unique": summary.unique, "wrong_secret": summary.wrong_secret}
    for name, count in (summary.verdicts | summary.errors | others).items():
        assert page.inner_text(f"[data-figure={name}] .count") == f"{count:,}"
    assert page.inner_text("[data-figure=feasible] .count") == "1,291"
    for plot, plotted in (("#solutions", summary.solution_counts), ("#turns", summary.turn_counts)):
        counts = page.locator(f"{plot} .count").all_inner_texts()
        assert sum(int(count.replace(",", "")) for count in counts) == sum(plotted.values())
    assert page.locator(".groups tr", has_text="easy").locator("td").first.inner_text() == "1,234"
    turns = page.locator(".board").first.locator(".fault .turn").all_inner_texts()
    assert turns == ["2", "4"]
    assert len(requests) == 1


def test_markup_stays_text(browser, hostile):
    page = browser.new_page()
    page.goto(hostile[1])
    assert page.locator("img, script, [onload], [onerror]").count() == 0
    assert page.title().startswith("Not sound")
    assert page.locator(".board h3").first.inner_text() == f"</h3>{MARKUP}"
    assert page.locator(".place").first.inner_text().startswith("<svg onload=alert(1)>.jsonl")
    assert MARKUP in page.inner_text(".board pre")
    assert MARKUP in page.inner_text(".groups")
    assert {"<b>", "<i>"} < set(page.locator(".code b").all_inner_texts())


def test_it_fits_a_phone_and_follows_the_colour_scheme(browser, hostile):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = browser.new_page(viewport={"width": 320, "height": 600}, color_scheme=scheme)
        page.goto(hostile[1])
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_its_size_is_bounded(tmp_path):
    alphabet = ["&" * 60 + str(number) for number in range(2)]
    code = " ".join([alphabet[0]] * 64)
    rules = {"length": 64, "alphabet": alphabet, "feedback": "exact"}
    long = {"id": "&" * 10**6, "rules": rules, "secret": code, "history": [[code, 63]] * 20}
    records = [long, long | {"history": [[code, 63]] * 1000}, {"x": "&" * 10**6}]
    records += [MANY_FIT | {"level": f"{number}{'&' * 500}"} for number in range(1200)]
    run(tmp_path, records, "output.group_by=[level]")
    summary, parts = read_finished(str(tmp_path / "out"))
    summary.failures = [Failure(source="&" * 9999, error="&" * 9999)] * 2000
    summary.warnings = summary.config["input"]["path"] = ["&" * 9999] * 2000
    page = render_page(summary, parts)
    assert page.count("<article") == 3
    assert len(page.encode()) < 500_000


def test_the_page_can_be_made_again_from_the_folder(tmp_path):
    run(tmp_path, [ONE_FITS, CONTRADICTORY, MALFORMED], "output.format=jsonl")
    again = render_page(*read_finished(str(tmp_path / "out")))
    assert again.partition("<footer>")[0] == page_of(tmp_path).partition("<footer>")[0]


def test_a_plain_page_loads_neither_numba_nor_pandas(tmp_path):
    run(tmp_path, [CONTRADICTORY, WRONG_SECRET, MALFORMED, ONE_FITS | {"expected": False}])
    script = """
import sys
from mmpipe.storage.parts import read_finished
from mmpipe.report.page import render_page
page = render_page(*read_finished(sys.argv[1]))
print(page.count("<article"), {"numba", "pandas"} & {*sys.modules})
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "out"], text=True)
    assert printed == "4 set()\n"


@pytest.mark.parametrize(
    ("bars", "histogram"),
    [
        (plots.turn_bars, dict.fromkeys(range(1001), 1)),
        (plots.turn_bars, {3: 1, 17: 2}),
        (plots.solution_bars, {0: 1} | {2**power: 2 for power in range(63)}),
    ],
)
def test_plots_have_few_bars_and_lose_no_puzzle(bars, histogram):
    assert len(bars(histogram)) <= 14
    assert sum(bar.number for bar in bars(histogram)) == sum(histogram.values())
