import pytest

from mmpipe.game.record import Context, read_record
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.json_text import load_json
from mmpipe.read.wordlist import load_rules

MASTERMIND = load_rules("mastermind")


@pytest.mark.parametrize(
    "history",
    [
        '[{"guess": "AABB", "exact": 1, "misplaced": 2, "note": "x", "score": 0.5}]',
        '[{"Guess": "AABB", "Bulls": 1, "COWS": 2}]',
        '[{"guess": "AABB", "exact": 1, "misplaced": 2, "common": 3, "marks": null}]',
        '[{"guess": "AABB", "exact": 1, "black": 1, "feedback": "oxx"}]',
        '[{"guess": "AABB", "feedback": {"strikes": 1, "balls": 2}}]',
        '[{"guess": "AABB", "feedback": [1, 2], "exact": NaN}]',
        '[["AABB", 1, 2]]',
        '[["AABB", [1, 2]]]',
        '[["AABB", {"black": 1, "white": 2}]]',
        '{"AABB": "oxx", "CCCC": null}',
        '{"AABB": [1, 2]}',
    ],
)
def test_turns_as_written(history):
    record = read_record({"history": load_json(history)}, MASTERMIND)
    assert record.history == [(bytes([0, 0, 1, 1]), (1, 2))]


@pytest.mark.parametrize(
    ("turn", "code", "message"),
    [
        ('{"word": "AABB", "exact": 1}', "missing_field", "no guess; it has 'word', 'exact'"),
        ('{"guess": "AABB", "hits": 1}', "bad_feedback", "no score .* it has 'guess', 'hits'"),
        ('{"guess": "AABB", "exact": 1, "black": 2, "white": 0}', "bad_feedback", "disagrees"),
        ('{"guess": "AABB", "exact": 1, "exact": 2, "white": 0}', "bad_feedback", "disagrees"),
        ('{"guess": "AABB", "exact": 1, "feedback": "oo"}', "bad_feedback", "disagrees"),
        ('{"guess": "AABB", "exact": 1, "white": 1, "common": 3}', "bad_feedback", "not the sum"),
        ('{"guess": "AABB", "marks": "GY--"}', "bad_feedback", "gives marks"),
        ('{"guess": "AABB", "guess": "AAAA", "feedback": ""}', "bad_guess", "more than one"),
        ('["AABB", 1, "1_0"]', "bad_feedback", "whole numbers"),
        ('["AABB", 1, 2, 3]', "bad_feedback", "gives 3 numbers"),
        ('["AABB", null]', "bad_feedback", "no score"),
        ('["AABB", -1, 2]', "score_range", "below zero"),
        ('{"guess": "AABB", "exact": 2, "common": 1}', "score_range", "below zero"),
        ('"AABB"', "bad_history", "not a guess with a score"),
        ("null", "bad_history", "not a guess with a score"),
    ],
)
def test_a_fault_names_its_turn_and_cause(turn, code, message):
    with pytest.raises(Invalid, match=f"^turn 2: .*{message}") as raised:
        read_record({"history": load_json(f'[["ABCD", 0, 0], {turn}, ["FFFF", 0, 0]]')}, MASTERMIND)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("rules", "turns", "code"),
    [("{preset: mastermind, max_turns: 2}", 2, "bad_history"), ("mastermind", 1000, "too_large")],
)
def test_the_longest_history(rules, turns, code):
    game = load_rules(rules)
    assert len(read_record({"history": [["ABCD", 0, 0]] * turns}, game).history) == turns
    with pytest.raises(Invalid) as raised:
        read_record({"history": [["ABCD", 0, 0]] * (turns + 1)}, game)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("rules", "history", "kept"),
    [
        ("mastermind", [["ABCD", 4, 0], ["ABCE", 3, 0]], 2),
        ("mastermind", [["ABCD", 4, 0], ["ABCD", 4, 0]], 1),
        ("wordle", [["crane", "GGGGG"]], 0),
        ("six-digit", [["123456", 6]], 0),
        ("{preset: mastermind, feedback: common}", [["ABCD", 4]], 1),
    ],
)
def test_only_a_last_winning_turn_is_dropped(rules, history, kept):
    context = Context(load_rules(rules), drop_winning_turn=True)
    assert len(read_record({"history": history}, context=context).history) == kept


@pytest.mark.parametrize(
    ("written", "label"), [(True, True), ("FALSE", False), ("feasible", True), (None, None)]
)
def test_labels(written, label):
    assert read_record({"history": [], "expected": written}, MASTERMIND).expected is label


@pytest.mark.parametrize("fields", [{"expected": 1}, {"expected": "ABCD"}, {"id": [1]}])
def test_other_fields_of_the_wrong_kind(fields):
    with pytest.raises(Invalid) as raised:
        read_record({"history": [], **fields}, MASTERMIND)
    assert raised.value.code == "bad_field"


def read(rules, history, secret=None, **settings):
    context = Context(load_rules(rules), **settings)
    return read_record({"history": history, "secret": secret}, context=context)


@pytest.mark.parametrize(
    "last", [{"guess": "CAFE", "n": 2}, {"guess": "CAFE", "exact": None}, ["CAFE", None], "CAFE"]
)
def test_a_last_guess_with_no_score_must_be_the_secret(last):
    turns = [{"guess": "AABB", "exact": 1, "misplaced": 0, "n": 1}, last]
    history = read("mastermind", turns, "CAFE").history
    assert (len(history), history.unanswered, history.won) == (1, True, True)
    for secret in (None, "CADE"):
        with pytest.raises(Invalid, match=r"^turn 2: no score.*input\.bad_turns: skip"):
            read("mastermind", turns, secret)
        history = read("mastermind", turns, secret, skip_bad_turns=True).history
        assert (history.skipped, history.unanswered, history.won) == ((2,), True, False)


@pytest.mark.parametrize(
    "turns",
    [
        [["AABB", 1, 0], {"guess": "CAFE", "feedbak": "oo"}],
        [["AABB", 1, 0], {"guess": "CAFE", "exact": 1}],
        [["AABB", 1, 0], "CAFE -> oo"],
        [{"guess": "CAFE"}],
    ],
)
def test_a_last_score_that_may_be_lost_is_a_fault(turns):
    with pytest.raises(Invalid, match=f"^turn {len(turns)}"):
        read("mastermind", turns)


def test_an_object_of_lists():
    lists = {"Guess": ["AABB", "ABCD"], "black": ["one", "no"], "white": [2, 0], "note": ["x"]}
    assert read("mastermind", lists) == read("mastermind", [["AABB", 1, 2], ["ABCD", 0, 0]])
    with pytest.raises(Invalid, match="differ in length: Guess has 2, black has 2, white has 1"):
        read("mastermind", lists | {"white": [2]})


def test_guess_may_be_a_guessed_word():
    assert len(read("wordle", {"guess": list("-----"), "crane": list("--G--")}).history) == 2


@pytest.mark.parametrize(
    "turn",
    ["AABB", list("AABB"), ["AABB"], ["AABB", None], ["AABB", None, None], {"guess": "AABB"}],
)
def test_a_turn_with_no_score_gets_it_from_the_secret(turn):
    record = read("mastermind", [turn], "ABAC", score_from_secret=True)
    assert (record.history[0][1], record.secret_checked) == ((1, 2), False)
    logged = read("mastermind", [turn, ["FFFF", ""]], "ABAC", score_from_secret=True)
    assert logged.secret_checked
    with pytest.raises(Invalid, match="finds no secret"):
        read("mastermind", [turn], score_from_secret=True, skip_bad_turns=True)


def test_skipped_turns_are_numbered_as_written():
    turns = [None, ["AABB", 1, 2], ["AAB", 1, 2], ["ABAC", 4, 0]]
    found = read("{preset: mastermind, max_turns: 2}", turns, skip_bad_turns=True).history
    assert (len(found), found.skipped, found.won) == (2, (1, 3), True)
    with pytest.raises(Invalid, match=r"^turn 5: 9 exact"):
        read("mastermind", [*turns, ["ABAC", 9, 0]], skip_bad_turns=True)


@pytest.mark.parametrize(
    ("guess", "message"),
    [("levee", "keep 'e' in position 1"), ("eager", "hold 'e' at least 3 times")],
)
def test_hard_mode(guess, message):
    rules, first = "{preset: wordle, hard_mode: true}", ["eerie", "GY--Y"]
    assert len(read(rules, [first, ["eaeea", "G-GG-"]]).history) == 2
    with pytest.raises(Invalid, match=f"^turn 2: guess '{guess}' must {message}") as raised:
        read(rules, [first, [guess, "-----"]])
    assert raised.value.code == "bad_guess"


@pytest.mark.parametrize(
    ("guesses", "pad_zeros", "length"),
    [
        (["123", "4567"], True, False),
        (["123"], True, True),
        (["012"], False, True),
        (["123", "456", "789"], False, True),
    ],
)
def test_advice_for_short_guesses_fits_the_game(guesses, pad_zeros, length):
    with pytest.raises(Invalid) as raised:
        read("bulls-and-cows", [[guess, 0, 0] for guess in guesses])
    assert ("pad_zeros" in str(raised.value)) == pad_zeros
    assert ("set rules.length to 3" in str(raised.value)) == length
