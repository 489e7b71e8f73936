import shutil

import pytest

from mmpipe.report import page as plots
from mmpipe.report.figures import headline
from mmpipe.report.page import render_page
from mmpipe.storage.output import read_finished
from mmpipe.summary.summary import Failure
from tests.report.runs import (
    CONTRADICTORY,
    GRADING,
    MALFORMED,
    MANY_FIT,
    ONE_FITS,
    OUT_OF_RANGE,
    WRONG_SECRET,
    graded_games,
    leaky,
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
def tab():
    """One tab for all the tests, as each new one starts a process."""
    playwright = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (path := next(found, None)) is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=path, args=OFFLINE)
        yield chromium.new_page()
        chromium.close()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run with markup wherever a user's text can go: its summary, and its page's file."""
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
    settings = "output.group_by=[level]", "verify.explain=true", "verify.play=true"
    summary = run(folder, {"<svg onload=alert(1)>.jsonl": records}, *settings)
    return summary, folder / "out" / "_report.html"


def opened(tab, html, width=1000):
    tab.set_viewport_size({"width": width, "height": 600})
    tab.goto("about:blank")  # or the last page's security policy would still apply
    tab.set_content(html)
    return tab


def test_a_browser_finds_the_figures_of_the_summary(tab, hostile):
    summary, file = hostile
    page, requests = tab, []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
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


def test_markup_stays_text(tab, hostile):
    page = opened(tab, hostile[1].read_text("utf-8"))
    assert page.locator("img, script, [onload], [onerror]").count() == 0
    assert page.title().startswith("Not sound")
    assert page.locator(".board h3").first.inner_text() == f"</h3>{MARKUP}"
    assert page.locator(".place").first.inner_text().startswith("<svg onload=alert(1)>.jsonl")
    assert MARKUP in page.inner_text(".board pre")
    for section in (".groups", "#play", ".codes-left"):
        assert MARKUP in page.inner_text(section)
    assert {"<b>", "<i>"} < set(page.locator(".code b").all_inner_texts())


def test_it_fits_a_phone_and_follows_the_colour_scheme(tab, hostile):
    page, backgrounds = opened(tab, hostile[1].read_text("utf-8"), width=320), set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def rows_of(page, section):
    return [" ".join(row.split()) for row in page.locator(f"{section} .grid tr").all_inner_texts()]


MAIL = "someone@example.org"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", f'{{"history": [["AAB", 1, 0]], "feedback": "{MAIL}", "to": "{MAIL}"}}'),
        ("a.jsonl", f'{{"history": [{{"guess": "AAB", "exact": 1, "id": "{MAIL}"}}]}}'),
        ("a.jsonl", f'{{"history": [], "id": {{"to": "{MAIL}"}}}}'),
        ("a.jsonl", f'{{"history": [{{"to": "{MAIL}"}}, 7]}}'),
        ("a.jsonl", f'{{"history": {{"AABB": {{"to": "{MAIL}"}}}}}}'),
        ("a.jsonl", f'{{"history": [], "rules": {{"length": 0}}, "to": ["{MAIL}"]}}'),
        ("a.jsonl", f'{{"history": []}}\n{{"to": "{MAIL}", "history": [}}'),
        ("a.jsonl", f'{{"history": []}}\n["{MAIL}", 3]'),
        ("a.jsonl", f'{{"id": 1, "guess": "AAB", "exact": 1, "to": "{MAIL}"}}'),
        ("a.csv", f"id,guess,exact,misplaced,to\na,AAB,1,0,{MAIL}"),
        ("a.csv", f"history,to\n[],{MAIL},{MAIL}"),
    ],
)
def test_fields_that_are_not_read_are_not_shown(tmp_path, name, text):
    assert run(tmp_path, {name: text.encode()}).verdicts["invalid"] == 1
    assert 'id="samples"' in page_of(tmp_path)
    assert "someone" not in page_of(tmp_path)


def test_the_page_can_be_filed_as_a_sign_off(tab, tmp_path):
    run(tmp_path, {"a.jsonl": [ONE_FITS] * 13})
    summary = run(tmp_path, {"b.jsonl": [WRONG_SECRET] * 7})
    page = opened(tab, page_of(tmp_path))
    started = f"{summary.started_at:%Y-%m-%d %H:%M:%S} UTC"
    for fact in (str(tmp_path / "in"), summary.input_digest, summary.run_id, started):
        assert fact in page.inner_text("#facts")
    assert "Tripped: faulty" in page.inner_text("#facts")
    assert "pass" not in page.inner_text("header")
    # Every puzzle is feasible, and yet 35% have a fault.
    faulty, sound = (page.locator(f".stack .{name}").bounding_box() for name in ("faulty", "sound"))
    assert faulty["width"] / (faulty["width"] + sound["width"]) == pytest.approx(0.35, abs=0.01)
    assert rows_of(page, "#files")[1].startswith("b.jsonl 7 100%")
    newest, oldest = rows_of(page, "#trend")[1:]
    assert newest == f"{started} (this run) Not sound 20 35% failed"
    assert oldest.endswith("UTC Sound 13 0% passed")


def test_the_matrix_of_leaks(tab):
    page = opened(tab, render_page(leaky(), []))
    assert "15 leaked (15%)" in page.locator(".legend").last.inner_text()
    assert rows_of(page, "#duplicates") == [
        "split records also in train also in test also in val",
        "train 80 15 18.8% 0",
        "test 12 12 100% 0",
        "val 8 0 0",
    ]


def test_long_group_names_leave_the_columns_in_view(tab, tmp_path):
    records = [game | {"model": "provider_" * 20 + game["model"]} for game in graded_games()]
    run(tmp_path, records, *GRADING)
    page = opened(tab, page_of(tmp_path), width=820)
    overflows = "tables => tables.map(table => table.scrollWidth - table.clientWidth)"
    assert page.locator(".scroll").evaluate_all(overflows) == [0, 0, 0]
    captions = page.locator("figcaption").all_inner_texts()
    assert [caption.rpartition("_")[2] for caption in captions] == ["ace", "novice"]


def test_marks_never_break_at_a_hyphen(tab, tmp_path):
    record = {"rules": "wordle", "secret": "crane", "history": [["eerie", "Y-Y-G"]]}
    run(tmp_path, [record], "verify.explain=true")
    page = opened(tab, page_of(tmp_path), width=480)
    lines_of_each_mark = """width => {
        document.body.style.width = `${width}px`;
        const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), lines = [];
        while (walker.nextNode())
            for (const found of walker.currentNode.data.matchAll(/[GY-]{5}/g)) {
                const range = new Range();
                range.setStart(walker.currentNode, found.index);
                range.setEnd(walker.currentNode, found.index + 5);
                lines.push(range.getClientRects().length);
            }
        return lines;
    }"""
    for width in range(260, 480, 9):
        lines = page.evaluate(lines_of_each_mark, width)
        assert len(lines) >= 4
        assert set(lines) == {1}


def test_its_size_is_bounded(tmp_path):
    alphabet = ["&" * 60 + str(number) for number in range(2)]
    code = " ".join([alphabet[0]] * 64)
    rules = {"length": 64, "alphabet": alphabet, "feedback": "exact"}
    long = {"id": "&" * 10**5, "rules": rules, "secret": code, "history": [[code, 63]] * 20}
    records = [long, long | {"history": [[code, 63]] * 100}, {"x": "&" * 10**5}]
    records += [MANY_FIT | {"level": f"{number}{'&' * 500}"} for number in range(1200)]
    run(tmp_path, records, "output.group_by=[level]")
    summary, parts = read_finished(str(tmp_path / "out"))
    summary.failures = [Failure(source="&" * 9999, error="&" * 9999)] * 200
    summary.warnings = summary.config["input"]["path"] = ["&" * 9999] * 200
    page = render_page(summary, parts)
    assert page.count("<article") == 3
    assert len(page.encode()) < 500_000


def test_the_page_can_be_made_again_from_the_folder(tmp_path):
    run(tmp_path, [ONE_FITS, CONTRADICTORY, MALFORMED], "output.format=jsonl")
    again = render_page(*read_finished(str(tmp_path / "out")))
    assert again.partition("<footer>")[0] == page_of(tmp_path).partition("<footer>")[0]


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
