"""What a draft may and may not do, in `mmpipe init` and `mmpipe verify`."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.cli.commands import mmpipe
from tests.draft.layouts import Layout, Turn, digits, games, marks, picks, write

CLUB = Path(__file__).parents[2] / "data/club.csv"


def made(draw=digits(4), count=100):  # noqa: B008
    """Games with no fault."""
    for game in games(Layout("test", "", draw, None), count):
        yield game._replace(turns=[Turn(t.guess, marks(game.secret, t.guess)) for t in game.turns])


def record(game, exact="bulls", misplaced="cows"):
    turns = [{"try": t.code, exact: t.exact, misplaced: t.misplaced} for t in game.turns]
    return {"target": game.code, "log": turns}


@pytest.fixture
def verify(tmp_path):
    def verify(content, *options, code, name="a.jsonl"):
        write(tmp_path / name, content)
        done = mmpipe("verify", name, *options, cwd=tmp_path, code=code)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    return verify


def invalid(rows):
    return [at for at, row in enumerate(rows) if row["verdict"] == "invalid"]


def test_verify_prints_the_draft_first_and_repeats_it_under_the_headline(tmp_path):
    told = mmpipe("verify", CLUB, "-o", tmp_path, code=1).stderr
    draft, _, summary = told.partition("Not sound: 1 of 20 records")
    assert draft.startswith("# Drafted by mmpipe")
    assert "Inferred: input.fields.secret: Code (the secrets give the scores of 103 of" in summary
    stored = json.loads((tmp_path / "_summary.json").read_text())
    assert any(each.startswith("rules: bulls-and-cows") for each in stored["inferred"])


def test_standard_input_is_drafted_too():
    assert len(mmpipe("verify", "-", input=CLUB.read_text(), code=1).stdout.splitlines()) == 20


@pytest.mark.parametrize("name", ["club.csv", "a [1] ${HOME} #'.csv"])
def test_a_draft_in_another_folder_runs_from_anywhere(tmp_path, name):
    shutil.copy(CLUB, tmp_path / name)
    given = name.replace("[", "[[]").replace("$", "[$]")
    mmpipe("init", given, "-o", "jobs/new/job.yaml", cwd=tmp_path)
    assert "1 of 20 records" in mmpipe("run", tmp_path / "jobs/new/job.yaml", code=1).stderr
    assert len(list(tmp_path.glob("jobs/new/out/*/_summary.json"))) == 1


def test_init_replaces_no_file(tmp_path):
    (file := tmp_path / "job.yaml").write_text("mine")
    assert "exists already" in mmpipe("init", CLUB, "-o", file, code=2).stderr
    assert file.read_text() == "mine"


def test_run_never_drafts(tmp_path):
    write(tmp_path / "a.jsonl", list(map(record, made())))
    write(
        tmp_path / "job.yaml", "{input: {path: a.jsonl}, rules: bulls-and-cows, output: {path: o}}"
    )
    done = mmpipe("run", tmp_path / "job.yaml", code=None)
    assert done.exit_code in (1, 2)
    assert "Drafted" not in done.stderr


def test_files_that_read_as_they_are_get_no_draft(verify):
    plain = {"history": [["0123", 1, 0]]}
    rows, told = verify([*map(record, made(count=30)), plain], "--rules=bulls-and-cows", code=1)
    assert (invalid(rows), "Drafted" in told) == (list(range(30)), False)


def test_what_the_user_sets_wins(verify):
    options = "--rules={repeats: true}", "--set=input.fields.secret=none"
    rows, told = verify(list(map(record, made())), *options, code=0)
    assert json.loads(rows[0]["rules"])["repeats"] is True
    assert {row["secret_ok"] for row in rows} == {None}
    assert "symbol repeats" not in told


def test_names_decide_though_the_other_way_round_would_fit(verify):
    rows, _ = verify([record(game, "cows", "bulls") for game in made()], code=1)
    assert sum(not row["secret_ok"] for row in rows) > 80


def test_fit_decides_what_names_leave_open(verify):
    rows, _ = verify([record(game, "y", "x") for game in made()], code=0)
    assert {row["secret_ok"] for row in rows} == {True}


def test_a_count_that_does_not_fit_is_not_left_out(verify):
    records = [record(game, "bulls", "x") for game in made()]
    for at, turn in enumerate(turn for each in records for turn in each["log"]):
        turn["x"] = at % 7 % 2
    assert "cannot draft" in verify(records, code=2)[1]


def test_a_rare_symbol_length_or_repeat_is_a_fault_and_no_rule(verify):
    records = list(map(record, made()))
    records[3]["log"][0]["try"] = "12X4"
    records[5] = record(next(made(digits(5))))
    records[7]["target"] = "1123"
    assert invalid(verify(records, code=1)[0]) == [3, 5, 7]


def test_a_mistyped_turn_in_text_is_not_passed_over(verify):
    def prompt(game):
        turns = (f"Guess: {t.code} -> {t.exact}A{t.misplaced}B" for t in game.turns)
        return "\n".join(["For example:", "Guess: 1234 -> 1A1B", "Now yours.", *turns])

    records = [{"prompt": prompt(game), "answer": game.code} for game in made()]
    records[4]["prompt"] += "\nGues: 5678 => 0A1B"
    records[6]["prompt"] += "\nGuess: 1234 -> 1A1B"
    rows, _ = verify(records, code=1)
    assert invalid(rows) == [4]
    assert [row["history"][-1]["guess"] == "1234" for row in rows[5:7]] == [False, True]
    assert Counter(row["secret_ok"] for row in rows)[True] == 98


def test_what_the_sample_cannot_show_is_asked_for(verify):
    records = [{"log": record(game)["log"]} for game in made(picks("ABCDEF", 4))]
    rows, told = verify(records, code=2)
    assert not rows
    assert "A record:   {'log': [{'try': '" in told
    assert "turns in 'log', and no secret" in told
    assert "Missing:    whether a secret may repeat a symbol" in told
    verify(records, "--rules={repeats: true}", code=0)


def test_two_histories_are_not_chosen_between(verify):

    others = list(made(count=200))[100:]
    records = [
        {"ann": record(game), "bob": record(other)}
        for game, other in zip(made(), others, strict=True)
    ]
    assert "'ann.log' or 'bob.log'" in verify(records, code=2)[1]
    verify(records, "--set=input.fields.history=bob.log", code=0)


@pytest.mark.parametrize(
    "text", ['it\'s "x"', "a\nfail_on: []\n#", "`${HOME}` \\", "\x1b[2J\u2028"]
)
def test_text_from_the_data_stays_text(tmp_path, text):
    def chat(game):
        said = (f"{text} {t.code}: {t.exact} bulls, {t.misplaced} cows" for t in game.turns)
        pairs = (("assistant", "Hm.", text, each) for each in said)
        return [{"role": p[at], text: p[at + 1]} for p in pairs for at in (0, 2)]

    records = [{text: chat(g), f"secret {text}": g.code, f"model {text}": g.id % 2} for g in made()]
    write(tmp_path / "a.jsonl", records)
    mmpipe("init", "a.jsonl", "-o", "job.yaml", cwd=tmp_path)
    draft = (tmp_path / "job.yaml").read_text()
    assert all(map(str.isprintable, draft.split("\n")))
    assert yaml.safe_load(draft).keys() == {"input", "rules", "output"}
    summary = json.loads(mmpipe("run", "job.yaml", "--json", cwd=tmp_path).stdout)
    assert summary["rows"] == 100
    assert "secret" in yaml.safe_load(draft)["input"]["fields"]


def test_a_draft_shows_no_credentials():
    option = "--set=input.storage_options.token=hunter22"
    assert "hunter22" not in mmpipe("init", CLUB, option).stdout


@pytest.mark.parametrize("own", [{"rules": {"codes": "words.txt"}}, {"secret": "11"}])
@pytest.mark.parametrize("history", ["history", "log"])
def test_a_faulty_field_of_a_standard_name_is_not_passed_over(verify, own, history):
    records = [
        {"target": game.code, history: [[t.code, t.exact, t.misplaced] for t in game.turns], **own}
        for game in made()
    ]
    rows, told = verify(records, "--rules=bulls-and-cows", code=1)
    assert len(invalid(rows)) == 100
    assert ("cannot draft" in told) == (history == "log")


def test_a_history_in_the_documented_form_keeps_its_order(verify):
    records = [
        {"secret": game.code, "history": [[t.code, t.misplaced, t.exact] for t in game.turns]}
        for game in made()
    ]
    assert sum(not row["secret_ok"] for row in verify(records, code=1)[0]) > 80


def test_two_scores_that_disagree_are_not_chosen_between(verify):
    records = list(map(record, made()))
    for turn in (turn for each in records for turn in each["log"]):
        turn["reply"] = f"{turn['bulls']} bulls, {turn['cows']} cows"
    records[9]["log"][0]["reply"] = "4 bulls, 0 cows"
    assert "two scores" in verify(records, code=2)[1]


def test_a_second_history_that_does_not_fit_is_not_left_out(verify):
    def turns(game):
        return [[t.code, t.exact, t.misplaced] for t in game.turns]

    records = [{"a": turns(game), "b": [["0123", 1, 0], ["0123", 2, 0]]} for game in made()]
    assert "'a' or 'b'" in verify(records, "--rules=bulls-and-cows", code=1)[1]


def test_a_numbered_field_that_the_sample_lacks_is_read(verify):
    def wide(game, turns):
        record = {"target": game.code}
        for n, t in enumerate(turns, 1):
            record |= {f"guess_{n}": t.code, f"bulls_{n}": t.exact, f"cows_{n}": t.misplaced}
        return record

    *usual, last = made(count=1002)
    wrong = Turn(last.secret, "----")
    records = [wide(game, game.turns) for game in usual] + [
        wide(last, last.turns[:1] * 6 + [wrong])
    ]
    rows, _ = verify(records, code=1)
    assert [at for at, row in enumerate(rows) if not row["secret_ok"]] == [1001]


def test_a_later_list_of_records_is_read_or_asked_about(verify, monkeypatch):
    *first, last = ({"note": "x" * 3000} | record(game) for game in made(count=800))
    later = [record(next(made()), "cows", "bulls") | {"by": "Ann"}]

    def run(document, *options, code):
        return verify(json.dumps(document), *options, code=code, name="a.json")

    assert len(run({"games": first, "more": later}, code=None)[0]) == 800
    assert "'games' or 'old.games'" in run({"games": first, "old": {"games": [last]}}, code=2)[1]
    monkeypatch.setattr("mmpipe.draft.sample._DOCUMENT_BYTES", 1 << 20)
    assert "whether more lists follow 'train'" in run({"train": first, "test": later}, code=2)[1]
    assert len(run({"train": first}, "--set=input.records=train", code=0)[0]) == 799
    rows, said = run({"games": first, "more": later}, code=0)
    assert (len(rows), "the list 'more'" in said) == (799, True)


@pytest.mark.parametrize(
    "spoil", [lambda code: code + "1", lambda code: code[::-1], lambda code: f"X{code[1:]}"]
)
@pytest.mark.parametrize("name", ["Code", "answer"])
def test_a_field_like_a_secret_is_not_left_unread(verify, name, spoil):
    records = [{name: spoil(game.code), "log": record(game)["log"]} for game in made()]
    _, told = verify(records, "--rules=bulls-and-cows", code=1)
    assert f"a secret that fits in '{name}'" in told or "contradict their secret" in told
    verify(records, "--rules=bulls-and-cows", "--set=input.fields.secret=none", code=0)


@pytest.mark.parametrize("spoilt", ["exact", "misplaced"])
def test_nothing_stands_in_for_a_faulty_count(verify, spoilt):
    records = [record(game, "exact", "misplaced") for game in made()]
    for turn in (turn for each in records for turn in each["log"]):
        turn |= {"level": turn[spoilt], spoilt: "err"}
    assert "cannot draft" in verify(records, code=2)[1]


def test_a_constant_is_no_score_and_a_secret_is_no_guess(verify):
    one = [{"log": [{"guess": "0123", "hits": "err", "blows": 0, "level": 1}]}]
    assert "Drafted" not in verify(one, "--rules=bulls-and-cows", code=1)[1]
    lost = "id,exact,misplaced,target\na,1,0,ACCC\na,1,1,ACCC\nb,0,0,EEFF\nb,2,2,EEFF\n"
    assert "Drafted" not in verify(lost, "--rules=mastermind", code=None, name="a.csv")[1]


def test_turns_are_not_read_from_the_first_item_of_a_list(verify):
    records = [{"episodes": [record(game)]} for game in made()]
    records[7]["episodes"].append(record(next(made()), "cows", "bulls"))
    assert "cannot draft" in verify(records, code=2)[1]


@pytest.mark.parametrize("names", [("guess", "bulls", "cows"), ("p", "q", "r")])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_turn_beside_the_history_is_not_left_out(verify, names, as_text):
    def row(game, at):
        turn, before = game.turns[at], record(game)["log"][:at]
        text = "".join(f"{t['try']}: {t['bulls']} bulls, {t['cows']} cows\n" for t in before)
        own = dict(zip(names, (turn.code, turn.exact, turn.misplaced), strict=True))
        return {"game": game.id, "target": game.code, "before": text if as_text else before} | own

    rows = [row(game, at) for game in made() for at in range(len(game.turns))]
    assert f"a place for the turn in '{names[0]}'" in verify(rows, code=2)[1]
    found, _ = verify(rows, "--set=input.turn_rows=true", code=2 if as_text else 0)
    assert sum(len(each["history"]) for each in found) == (0 if as_text else len(rows))
