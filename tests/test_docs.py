"""The manual's examples run, its links lead somewhere, and it names the whole contract."""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import mmpipe
from mmpipe.cli.main import app
from mmpipe.config.input import CsvConfig, Fields, GenerateConfig, InputSection
from mmpipe.config.sections import (
    RECORD_KINDS,
    ClusterConfig,
    ExportConfig,
    GatesConfig,
    OutputConfig,
    VerifyConfig,
)
from mmpipe.diagnosis.scorers import SCORERS
from mmpipe.game.rulebook import PRESETS, RulesSpec
from mmpipe.game.verdicts import ErrorCode

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page for folder in (".", "docs", "contributing") for page in ROOT.glob(f"{folder}/*.md")
)
REFERENCE = ROOT / "docs/reference.md"
LOOSE = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for folder in ("configs", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("big"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pages_with("console")
@pytest.mark.usefixtures("clone")
def test_commands(page):
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, _, shown = example.partition("\n")
        done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        # Commands that print no data are held to their closing lines on standard error.
        printed = done.stdout or done.stderr
        assert shown.replace("...", "").strip() or not printed, (
            f"{command} shows none of its output"
        )
        assert doctest.OutputChecker().check_output(shown, printed, LOOSE), printed[:999]


@pages_with("pycon")
@pytest.mark.usefixtures("clone")
def test_python(page):
    text = "\n".join(blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    outcome = doctest.DocTestRunner(optionflags=LOOSE).run(examples)
    assert outcome.attempted
    assert not outcome.failed


def test_the_readmes_record_gives_its_result():
    record, shown = map(json.loads, blocks(ROOT / "README.md", "json")[0].splitlines())
    assert mmpipe.verify_table([record]).select(list(shown)).to_pylist() == [shown]


def test_the_readmes_figures_are_in_the_tables_that_it_links():
    _, *sections = re.split(r"^## ", (ROOT / "docs/performance.md").read_text(), flags=re.MULTILINE)
    by_anchor = {text.partition("\n")[0].lower().replace(" ", "-"): text for text in sections}
    rows = re.findall(r"performance.md#([\w-]+)\).*\| (.*) \|", (ROOT / "README.md").read_text())
    assert rows
    for anchor, claim in rows:
        figures = set(re.findall(r"\d[\d.,]*\b(?: s| MiB)?", claim))
        assert figures, claim
        assert figures <= set(re.findall(r"(?<=\| )[^|]*(?= \|)", by_anchor[anchor]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", title.replace(" ", "-")) for title in headings]


def test_the_reference_has_every_name():
    sections = (InputSection, Fields, CsvConfig, GenerateConfig, RulesSpec, VerifyConfig)
    sections += (OutputConfig, ClusterConfig, GatesConfig, ExportConfig)
    models = (*sections, mmpipe.Result, mmpipe.Summary, mmpipe.Grade, mmpipe.BestGuess)
    names = {name for model in models for name in model.model_fields}
    names |= {*PRESETS, *ErrorCode, *RECORD_KINDS, *mmpipe.__all__} - {"__version__"}
    names |= {scorer.name for scorer in SCORERS}
    quoted = " ".join(re.findall(r"`([^`\n]+)`", REFERENCE.read_text()))
    assert names - set(re.findall(r"[\w-]+", quoted)) == set()


def test_the_commands_and_flags_are_those_of_the_synopsis():
    lines = blocks(REFERENCE, "text")[0].splitlines()
    promised = {line.split()[1]: set(re.findall(r"(?<=[ \[])--?[a-z-]+", line)) for line in lines}
    assert promised == {
        name: {option.opts[0] for option in command.params if option.opts[0].startswith("-")}
        for name, command in get_command(app).commands.items()
    }
