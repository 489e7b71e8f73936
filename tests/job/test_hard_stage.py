"""Shards that are put off: the same results, in short tasks that a later run reuses."""

import random
from itertools import count

import psutil
import pytest

from mmpipe.engine.budget import Budget
from mmpipe.engine.search import answers
from mmpipe.engine.search.portfolio import Portfolio
from mmpipe.game.rules import Rules
from mmpipe.game.scoring import score
from mmpipe.job import hard
from mmpipe.summary.summary import Unfinished
from tests.job.runs import Recorder, puzzles, rows, run, save, undisturbed

SOLVING = "solving hard puzzles"
SEARCHED = 12  # of the records


def searched_record(rng, length, is_wrong):
    """A game too large for a table, which has one code left or none."""
    rules = Rules(length, tuple("0123456789"))
    secret, *guesses = (
        bytes(rng.choices(range(10), k=length)) for _ in range(5 if is_wrong else 13)
    )
    history = [
        dict(
            zip(
                ("guess", "exact", "misplaced"),
                (rules.format_code(guess), *score(rules, secret, guess)),
                strict=True,
            )
        )
        for guess in guesses
    ]
    if is_wrong:
        history.append(history[0] | {"exact": history[0]["exact"] + 1, "misplaced": 0})
    return {"history": history, "rules": {"length": length, "alphabet": "0123456789"}}


@pytest.fixture
def mixed(tmp_path):
    """Easy and invalid records, with searched ones of two games among them."""
    rng, records = random.Random(0), puzzles(4 * SEARCHED)
    for at in range(SEARCHED):
        records[4 * at + 1] = searched_record(rng, 9 + at % 2, is_wrong=at % 3 == 0)
    records[2] = {"history": "nonsense"}
    save(tmp_path / "in" / "a.jsonl", records)
    save(tmp_path / "in" / "b.jsonl", puzzles(10))
    return tmp_path


@pytest.fixture(autouse=True)
def _no_search_is_easy(monkeypatch):
    monkeypatch.setattr(answers, "QUOTA", 0)


@pytest.fixture
def searches(monkeypatch):
    """Grows by one with each search, which takes at least two milliseconds."""
    begun, solve = [], Portfolio.solve

    def counted_solve(portfolio):
        begun.append(budget := Budget(2e-3))
        while budget.left > 0:
            pass
        return solve(portfolio)

    monkeypatch.setattr(Portfolio, "solve", counted_solve)
    return begun


def hurry(monkeypatch):
    """Leave a shard no time to search, and a task of hard puzzles time for about one."""
    monkeypatch.setattr(hard, "allowance", lambda planned: -1)
    monkeypatch.setattr(hard, "LONGEST_TASK_SECONDS", 1e-3)


def answer_files(folder):
    return sorted((folder / "out" / "_mmpipe").glob("answers/*/*"))


def test_results_are_the_same_and_no_puzzle_is_searched_twice(mixed, monkeypatch, searches):
    with monkeypatch.context() as patch:
        patch.setattr(hard, "_is_searched", lambda rules: False)
        expected, progress = undisturbed(mixed), Recorder()
    hurry(monkeypatch)
    searches.clear()
    summary = run(mixed, progress=progress)
    assert rows(mixed / "out") == expected
    assert (summary.rows, summary.shards.total, len(searches)) == (len(expected), 2, SEARCHED)
    shares = [update.share for stage, update in progress.steps if stage == SOLVING]
    assert len(set(shares)) > 2
    assert shares[-1] == 1
    assert not answer_files(mixed)


@pytest.mark.parametrize("output", ["parquet", "jsonl"])
def test_every_column_is_that_of_a_plain_run(mixed, monkeypatch, output):
    rng = random.Random(0)
    records = [searched_record(rng, 9, is_wrong=True) | {"n": at} for at in range(3)]
    records[1]["history"].insert(1, "junk")
    save(mixed / "in" / "a.jsonl", [{"history": 1}, *records, *puzzles(2)])
    settings = ["verify.explain=true", "verify.duplicates=renamed", "input.bad_turns=skip"]
    settings += ["output.keep=[n]", "output.group_by=[n]", f"output.format={output}"]
    with monkeypatch.context() as patch:
        patch.setattr(hard, "_is_searched", lambda rules: False)
        expected, progress = undisturbed(mixed, *settings), Recorder()
    hurry(monkeypatch)
    run(mixed, *settings, progress=progress)
    assert SOLVING in progress.stages
    assert rows(mixed / "out") == expected


def test_a_puzzle_that_runs_out_of_a_short_budget_gets_the_whole(mixed, monkeypatch):
    expected, solve, cut_short = undisturbed(mixed), hard.solve_batch, []

    def last_runs_out(validated, numbers, spec, source):
        table = solve(validated, numbers, spec, source)
        if spec.verify.budget_seconds == 10:
            return table
        cut_short.append(is_last := numbers == numbers[-1])
        table = table.set_column(table.column_names.index("ran_out"), "ran_out", [is_last])
        return table.set_column(table.column_names.index("row"), "row", [numbers * ~is_last])

    monkeypatch.setattr(hard, "solve_batch", last_runs_out)
    run(mixed)
    assert cut_short
    assert rows(mixed / "out") == expected


def stop_half_way(folder):
    tasks = count(1)

    def stop(stage, update):
        if stage == SOLVING and next(tasks) == SEARCHED // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(folder, progress=Recorder(on_progress=stop))


def test_a_stopped_run_resumes_from_its_answers_unless_they_are_damaged(
    mixed, monkeypatch, searches
):
    expected = undisturbed(mixed)
    hurry(monkeypatch)
    searches.clear()
    stop_half_way(mixed)
    before, damaged = len(searches), answer_files(mixed)[0]
    damaged.write_bytes(damaged.read_bytes()[:-1])
    run(mixed)
    assert SEARCHED < len(searches) < SEARCHED + before
    assert rows(mixed / "out") == expected


@pytest.mark.parametrize(
    ("overrides", "fresh"), [([], True), (["verify.budget_seconds=20"], False)]
)
def test_fresh_or_another_budget_uses_no_stored_answer(
    mixed, monkeypatch, searches, overrides, fresh
):
    hurry(monkeypatch)
    stop_half_way(mixed)
    searches.clear()
    run(mixed, *overrides, fresh=fresh)
    assert len(searches) == SEARCHED
    assert not answer_files(mixed)


def test_a_failed_hard_puzzle_fails_its_shard_once(mixed, monkeypatch):
    hurry(monkeypatch)
    monkeypatch.setattr(Portfolio, "solve", lambda self: 1 / 0)
    with pytest.raises(Unfinished) as unfinished:
        run(mixed)
    summary = unfinished.value.summary
    assert [(each.source, each.shard) for each in summary.failures] == [("a.jsonl", 0)]
    assert summary.rows == 10


def test_results_for_standard_output_are_never_put_off(mixed, monkeypatch, capfd):
    hurry(monkeypatch)
    progress = Recorder()
    summary = run(mixed, echo=True, progress=progress)
    assert len(capfd.readouterr().out.splitlines()) == summary.rows
    assert SOLVING not in progress.stages


def test_hard_puzzles_move_a_small_job_to_a_cluster(mixed, monkeypatch, searches):
    expected, seen = undisturbed(mixed), {}
    searches.clear()
    monkeypatch.setattr(hard, "allowance", lambda planned: 1e-3)
    monkeypatch.setattr(hard.PuzzleRange, "seconds", 4)
    children = psutil.Process().children
    progress = Recorder(lambda stage: seen.setdefault(stage, len(children())))
    run(mixed, "cluster.workers=auto", progress=progress)
    assert (seen[SOLVING] - seen["verifying"], len(searches)) == (1, 1)
    assert rows(mixed / "out") == expected
