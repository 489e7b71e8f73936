"""Each turn of a text is read or makes its record invalid, and prose raises no alarm."""

from contextlib import suppress
from itertools import product

import pytest

from mmpipe.game.record import read_record
from mmpipe.game.transcript import Transcript
from mmpipe.game.verdicts import Invalid
from mmpipe.read.wordlist import load_rules

COLOURS = "{length: 3, alphabet: [red, blue, green, teal]}"
STRICT = "mastermind", r"(?P<guess>[A-F]{4}) -> (?P<feedback>[ox]+)"
PEGS = "mastermind", r"(?P<guess>\w+) -> (?P<exact>\d) black(?:, (?P<misplaced>\d) white)?"
HINTS = "bulls-and-cows", r"Guess: (?P<guess>\d{4}) -> (?P<exact>\d) S, (?P<misplaced>\d) B"
BARE = "bulls-and-cows", r"\b(?P<guess>\d{4}) (?P<feedback>\dA\dB)"
WORDS = "wordle", r"\b(?P<guess>[a-z]{5}): (?P<feedback>[GY-]{5})"
CHAT = "wordle", r"(?m)^(?P<guess>[a-z ]{9})\n(?P<feedback>[gyb ]{9})$"
JOINED = "mastermind", r"I play (?P<guess>[A-F]{4})\. >> (?P<exact>\d) black, (?P<white>\d) white"
LISTS = COLOURS, r"Try \[(?P<guess>\w+, \w+, \w+)\]: (?P<exact>\d) in, (?P<misplaced>\d) out"
HINT, PLAYED = "1. Guess: 1234 -> 1 S, 0 B\n", "Hm. I play AABB. >> 1 black, 0 white >> "


def read(game, text, secret=None, ignore=None):
    rules = load_rules(game[0])
    turns = Transcript(game[1], ignore, 5).turns([text] if isinstance(text, str) else text, rules)
    return read_record({"history": turns, "secret": secret}, rules).history


@pytest.mark.parametrize(
    ("game", "before", "line"),
    [
        (STRICT, "AABB -> o\n", "AAAA - > oo"),
        (STRICT, "AABB -> o\n", "AABB => oo"),
        (STRICT, "AABB -> o\n", "CCCC -> 0"),
        (STRICT, "AABB -> o\n", "CCCC ->"),
        (STRICT, "AABB -> o\n", "CCCC -> o0x"),
        (STRICT, "AABB -> o\n", "CCCC -> o x"),
        (STRICT, "AABB -> o\n", "CCC -> oo"),
        (STRICT, "AABB -> o\n", "CCGC -> oo"),
        (STRICT, "AABB -> o\n", "CCCCD -> oo"),
        (STRICT, "AABB -> o\n", "c c c c -> oo"),
        (STRICT, "AABB -> o\n", "then CCCC: oo"),
        (STRICT, "AABB -> o\n", "CCCC - >"),
        (STRICT, "AABB -> o\n", "CCCCoo"),
        (STRICT, "AABB -> o\n", "\uff23\uff23\uff23\uff23 -> oo"),
        (STRICT, "Ann: AABB -> o\n", "Roberto: CCCC -> 2"),
        (WORDS, "crane: --GG-\n", "slate scored only --G--"),
        (STRICT, "AABB -> o; ", "CCCC - > oo"),
        (STRICT, "1) AABB -> o\n", "2) CCCC gave two"),
        (PEGS, "AABB -> 1 black\n", "CCDD -> 1 black, 2 whte"),
        (PEGS, "AABB -> 1 black\n", "CCDD -> l black"),
        (HINTS, HINT, "2. Gues: 5678 -> 1 S, 0 B"),
        (HINTS, HINT, "2. Guess: 567 -> 1 S, 0 B"),
        (HINTS, HINT, "2. Guess: 56O8 -> 1 S, 0 B"),
        (HINTS, HINT, "2. Guess: 5678 -> nothing"),
        (HINTS, HINT, "5678 -> 1 S, 0 B"),
        (HINTS, "", "Guess: 5678 - > 1 S, 0 B"),
        (WORDS, "crane: --GG-\n", "slate; --G--"),
        (WORDS, "crane: --GG-\n", "slate: --G-"),
        (WORDS, "crane: --GG-\n", "slate: --GH-"),
        (WORDS, "crane: --GG-\n", "slate: --G---"),
        (WORDS, "crane: --GG-\n", "slat: --G--"),
        (WORDS, "crane: --GG-\n", "Slate gets --G--"),
        (CHAT, "c r a n e\nb b g g b\n", "s l a t e\nb b g q b"),
        (CHAT, "c r a n e\nb b g g b\n", "s l a t\nb b g b b"),
        (JOINED, PLAYED, "So. I play CCDD. >> 1 blak, 0 white >> "),
        (LISTS, "Try [red, red, teal]: 1 in, 0 out\n", "Try [red, blue, teal] 1 in, 0 out"),
        (LISTS, "Try [red, red, teal]: 1 in, 0 out\n", "Try [red, blue]: 1 in, 0 out"),
    ],
)
def test_a_missed_turn_makes_its_record_invalid(game, before, line):
    with pytest.raises(Invalid, match="looks like a turn") as raised:
        read(game, f"{before}{line}\n{before}" if before else line)
    assert str(raised.value).startswith("turn 2" if before else "turn 1")
    with pytest.raises(Invalid):
        read(game, before + line)


@pytest.mark.parametrize(
    ("game", "text"),
    [
        (STRICT, "Write a guess such as ABCD.\nAABB -> o\nGood luck!"),
        (STRICT, "Face the board. Colours: A B C D E F\nAABB -> o (a fair start)\nAdd a peg."),
        (PEGS, "If it were ABCD, the guess ABDC would get 2 black, 2 white.\nAABB -> 1 black"),
        (STRICT, "A, B, C, D, E, F are the colours.\nAABB -> o"),
        (PEGS, ["AABB", "AABB -> 1 black pegs."]),
        (HINTS, f"Digits: 0123456789\n{HINT}Known:\n 2, 4, 5, 7\nAnswer: 1234"),
        (HINTS, f"Guess: XXXX -> n S, m B\n{HINT}There are 5040 codes, 10 digits."),
        (BARE, "2024-01-02 1234 1A2B (5040 left)\n2024-01-03 closed"),
        (WORDS, "Think hard.\nRules: guess a word\nMarks: G, Y or -\ncrane: --GG-\nGuess correct!"),
        (CHAT, 'Given "b y b b b", go on.\nc r a n e\nb b g g b\nEnjoy'),
        (CHAT, 'For "frame"\n- "b b y b b"\nc r a n e\nb b g g b'),
        (CHAT, "x x x x x\ninvalid word\nc r a n e\nb b g g b"),
        (LISTS, "Colours: red, blue, green, teal\nTry [red, red, teal]: 1 in, 0 out"),
    ],
)
def test_prose_is_passed_over(game, text):
    history = read(game, text)
    assert (len(history), history.unanswered, history.won) == (1, False, False)


def test_ignored_lines_are_no_turns_even_if_they_match():
    text = "ABCD is an example\nABCD -> oo, for example\r\nAABB -> o"
    assert len(read(STRICT, text, ignore="example$")) == 1
    assert len(read(STRICT, ["You see\nABCD -> x", "AABB -> o"], ignore=r"(?s)\AYou.*")) == 1


@pytest.mark.parametrize(
    ("game", "text", "secret"),
    [
        (PEGS, ["AABB -> 1 black", "CAFE"], "CAFE"),
        (PEGS, "AABB -> 1 black\nCAFE -> \n", "CAFE"),
        (HINTS, f"{HINT}2. Guess: 5678", "5678"),
        (("six-digit", r"(?P<guess>\d+): ?(?P<exact>\d?)"), "175286: 2\n013486:", "013486"),
        (WORDS, "crane: --GG-\nplant:", "plant"),
        (CHAT, "c r a n e\nb b g g b\nWhich word?\np l a n t\n", "plant"),
        (CHAT, "c r a n e\nb b g g b\nAction:\nb u g g y\n", "buggy"),
        (JOINED, f"{PLAYED}Well. I play CAFE.", "CAFE"),
        (("wordle", r"(?P<guess>\w+) ->(?P<feedback>.*)"), "crane -> --GG-\nplant ->", "plant"),
    ],
)
def test_a_last_guess_with_no_reply_is_no_turn(game, text, secret):
    outcomes = [read(game, text, each) for each in (None, secret)]
    assert [(len(h), h.unanswered, h.won) for h in outcomes] == [(1, True, False), (1, True, True)]


@pytest.mark.parametrize(
    ("game", "text", "secret"),
    [
        (PEGS, "AABB -> 1 black\nCAFE -> {}", "CAFE"),
        (PEGS, "AABB -> 1 black\nCAFE\n{}", "CAFE"),
        (WORDS, "crane: --GG-\nplant: {}", "plant"),
        (CHAT, "c r a n e\nb b g g b\np l a n t\n{}", "plant"),
        (JOINED, PLAYED + "I play CAFE. >> {}", "CAFE"),
    ],
)
def test_a_last_reply_in_words(game, text, secret):
    announced = read(game, text.format("Correct! You win."))
    assert (len(announced), announced.won) == (2, True)
    assert read(game, text.format("That cracks it"), secret).won
    if game[0] == "wordle":  # with no score, this may be prose, so the outcome is unknown
        assert read(game, text.format("That cracks it")).unanswered
    else:
        with pytest.raises(Invalid, match=r"notation\.win"):
            read(game, text.format("That cracks it"))


@pytest.mark.parametrize("reply", ["- > 3 black", "-> 3 blak"])
def test_a_mistyped_score_of_the_secret_is_no_win(reply):
    with pytest.raises(Invalid):
        read(PEGS, f"AABB -> 1 black\nCAFE {reply}", "CAFE")


def test_a_second_turn_on_the_line_is_no_remark():
    with pytest.raises(Invalid):
        read(("mastermind", r"(?P<guess>\w+) ->(?P<feedback>.*)"), "CAFE -> o CCDD -> x", "CAFE")


WRITTEN = [
    (STRICT, "{} -> {}", ["AABB oxx", "CDEF x", "FFAB oo"]),
    (PEGS, "{} -> {} black, {} white", ["AABB 1 2", "CDEF 0 1", "FFAB 2 1"]),
    (HINTS, "3. Guess: {} -> {} S, {} B", ["1234 1 2", "5678 0 1", "9012 2 1"]),
    (BARE, "{} {}", ["1234 1A2B", "5678 0A1B", "9012 2A1B"]),
    (WORDS, "{}: {}", ["crane --GY-", "pious Y----", "jumpy GG-Y-"]),
    (LISTS, "Try [{}, {}, {}]: 1 in, 1 out", ["red red teal", "blue red teal", "teal green red"]),
]


@pytest.mark.parametrize(("game", "form", "turns"), WRITTEN)
@pytest.mark.parametrize("at", range(3))
def test_no_single_typo_loses_a_turn(game, form, turns, at):
    lines = [form.format(*turn.split()) for turn in turns]
    line, lost = lines[at], []
    for place, typed, dropped in product(range(len(line)), ["", " ", "q", "7", "."], (0, 1)):
        lines[at] = line[:place] + typed + line[place + dropped :]
        with suppress(Invalid):
            if len(read(game, "\n".join(["Find the code.", *lines]))) != len(turns):
                lost.append(lines[at])
    assert not lost, lost


def test_the_largest_game():
    symbols = [f"s{number}" for number in range(255)]
    game = {"length": 64, "alphabet": symbols}, r"(?m)^(?P<guess>[\w ]+) -> (?P<feedback>\d,\d)$"
    code, legend = " ".join(symbols[:64]), " ".join(symbols * 20)
    assert len(read(game, f"Symbols: {legend}\n{code} -> 1,0")) == 1
    with pytest.raises(Invalid, match="looks like a turn"):
        read(game, f"{code} => 1,0\n{code} -> 1,0")


@pytest.mark.parametrize("between", ["\n", " "])
def test_passed_over_text_counts_toward_the_time_limit(between):
    prose = between.join(f"Perhaps CAFE: turn {number}" for number in range(200_000))
    transcript = Transcript(r"\AI play (?P<guess>\w+) -> (?P<feedback>o)", None, 0.05)
    with pytest.raises(TimeoutError):
        transcript.turns([f"I play AABB -> o\n{prose}"], load_rules("mastermind"))
