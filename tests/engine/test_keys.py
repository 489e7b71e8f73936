import random
from dataclasses import replace
from hashlib import sha256
from itertools import permutations

import numpy as np
import pytest

from mmpipe.engine.batch import Histories, code_array
from mmpipe.engine.keys import hash_texts, puzzle_keys
from mmpipe.game.rules import Notation, Rules
from tests.engine.games import FEEDBACKS, alphabet, random_score, random_string, with_words

LEVELS = ("exact", "reordered", "renamed")
MASTERMIND = Rules(4, tuple("ABCDEF"))


def found(rules, puzzles, level, budget=10.0):
    """A puzzle is a history and a secret or None."""
    histories, secrets = zip(*puzzles, strict=True)
    codes = code_array([secret or bytes(rules.length) for secret in secrets], rules.length)
    has_secret = np.array([secret is not None for secret in secrets])
    return puzzle_keys(rules, Histories.of(rules, histories), codes, has_secret, level, budget)


def keys(rules, puzzles, level, budget=10.0):
    each = found(rules, puzzles, level, budget)
    pairs = zip(each.text(), each.known, strict=True)
    return [text.tobytes().decode() if known else None for text, known in pairs]


def key(rules, level, *turns, secret=None):
    def code(text):
        return bytes(map(rules.alphabet.index, text))

    history = [(code(guess), tuple(score)) for guess, *score in turns]
    return keys(rules, [(history, secret and code(secret))], level)[0]


def renamings(rules):
    every = map(bytes, permutations(range(rules.symbols)))
    barred = rules.banned_first
    return [names.ljust(256) for names in every if barred < 0 or names[barred] == barred]


def brute_force(rules, puzzle, level):
    """The least of all the ways to write a puzzle that this level allows."""
    history, secret = puzzle
    renames = level == "renamed" and rules.words is None
    tables = renamings(rules) if renames else [bytes(range(256))]
    if not history:
        return secret and min(secret.translate(names) for names in tables)
    orders = [history] if level == "exact" else list(permutations(history))
    return min(
        tuple((guess.translate(names), score) for guess, score in order)
        for names in tables
        for order in orders
    )


def disguised(rng, rules, history):
    names = list(range(rules.symbols))
    free = [symbol for symbol in names if symbol != rules.banned_first]
    for old, new in zip(free, rng.sample(free, len(free)), strict=True):
        names[old] = new
    turns = [(bytes(names[symbol] for symbol in guess), score) for guess, score in history]
    return rng.sample(turns, len(turns))


def alike_puzzles(rng, rules):
    """Few scores and short histories, so that symmetries and near misses are common."""
    scores = [random_score(rng, rules) for _ in range(2)]
    for _ in range(25):
        turns = rng.choice([0, 0, 1, 2, 2, 3, 3, 4])
        history = [(random_string(rng, rules), rng.choice(scores)) for _ in range(turns)]
        any_renaming = replace(rules, leading_zero=True)
        for each in history, rng.sample(history, turns), disguised(rng, any_renaming, history):
            yield each, rng.choice([None, random_string(rng, rules)])


def classes(values):
    return [value and values.index(value) + 1 for value in values]


@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize("variant", ["plain", "barred zero", "word list"])
def test_keys_are_equal_exactly_when_a_brute_force_says_so(feedback, variant):
    for length, symbols in (1, 4), (2, 3), (2, 4), (3, 2), (9, 3):
        rng = random.Random(f"{feedback} {variant} {length} {symbols}")
        zero = variant != "barred zero"
        rules = Rules(length, alphabet(symbols), leading_zero=zero, feedback=feedback)
        if variant == "word list":
            rules = with_words(rules, [random_string(rng, rules) for _ in range(5)])
        puzzles = list(alike_puzzles(rng, rules))
        for level in LEVELS:
            expected = [brute_force(rules, puzzle, level) for puzzle in puzzles]
            assert classes(keys(rules, puzzles, level)) == classes(expected)


def graph(edges):
    return [(bytes(edge), (0, 0)) for edge in edges]


def cycles(*lengths):
    """Every symbol is once first and once second, so ranking alone tells none from another."""
    starts = np.cumsum([0, *lengths]).tolist()
    each = zip(starts, lengths, strict=False)
    return graph((at + n, at + (n + 1) % size) for at, size in each for n in range(size))


def regular(rng, symbols, degree):
    each = (rng.sample(range(symbols), symbols) for _ in range(degree))
    return graph(edge for image in each for edge in enumerate(image))


@pytest.mark.parametrize(("symbols", "degree"), [(4, 2), (5, 2), (5, 3), (6, 1), (6, 2)])
def test_the_search_agrees_with_a_brute_force_where_ranking_decides_nothing(symbols, degree):
    rng, rules = random.Random(symbols), Rules(2, alphabet(symbols))
    histories = [regular(rng, symbols, degree) for _ in range(40)]
    histories += [disguised(rng, rules, history) for history in histories]
    tables = renamings(rules)
    expected = [
        min(sorted(guess.translate(names) for guess, _ in history) for names in tables)
        for history in histories
    ]
    puzzles = [(history, None) for history in histories]
    assert classes(keys(rules, puzzles, "renamed")) == classes(expected)
    assert found(rules, puzzles, "renamed", budget=1e-9).fell_back.mean() > 0.5  # it did search


def test_large_symmetric_puzzles_keep_their_key_under_any_disguise():
    rng, rules = random.Random(0), Rules(2, alphabet(40), leading_zero=False)
    histories = [
        graph((n, n) for n in range(40)),
        graph(permutations(range(12), 2)),
        cycles(*[4] * 10),
        cycles(*[5] * 8),
        cycles(3, 3, 3, 4, 4, 6, 6),
        cycles(3, 3, 3, 4, 4, 4, 8),
        *(regular(rng, 14, 1) + cycles(2, 2, 2) for _ in range(20)),
        *(regular(rng, 30, 2) for _ in range(20)),
    ]
    puzzles = [(history, None) for history in histories]
    assert not found(rules, puzzles, "renamed").fell_back.any()
    first = keys(rules, puzzles, "renamed")
    assert len(set(first[:6])) == 6
    for _ in range(5):
        assert (
            keys(rules, [(disguised(rng, rules, h), None) for h in histories], "renamed") == first
        )


def test_a_puzzle_that_outlasts_the_budget_has_its_reordered_key():
    rules, hard = Rules(2, alphabet(255)), cycles(*[3] * 85)
    puzzles = [(hard, None), (hard[::-1], None), (graph([(7, 9)]), None)]
    assert found(rules, puzzles, "renamed", budget=0.02).fell_back.tolist() == [True, True, False]
    renamed, reordered = keys(rules, puzzles, "renamed", 0.02), keys(rules, puzzles, "reordered")
    assert renamed[:2] == reordered[:2] == [reordered[0]] * 2
    assert renamed[2] == keys(rules, [(graph([(0, 1)]), None)], "renamed")[0]


TURNS = ("AABC", 1, 1), ("DEFA", 0, 2)


@pytest.mark.parametrize("level", LEVELS)
def test_a_game_is_its_secrets_and_its_scoring(level):
    def under(**changes):
        return key(replace(MASTERMIND, **changes), level, *TURNS)

    assert under() == under(notation=Notation(("B",), ("W",)), max_turns=9, strict_guesses=True)
    assert under() == under(alphabet=tuple("FBADCE")) == under(leading_zero=False)
    assert under() == key(MASTERMIND, level, *TURNS, secret="ABCD")
    others = [
        under(alphabet=tuple("ABCDEFG")),
        under(alphabet=tuple("ABCDEF0"), leading_zero=False),
        under(repeats=False),
        under(scoring="anywhere"),
        under(words=bytes([0, 1, 2, 3])),
        under(words=bytes([0, 1, 2, 4])),
    ]
    assert len({under(), *others}) == len(others) + 1
    listed = under(words=bytes([0, 0, 0, 1, 5, 5, 5, 5]))
    assert listed == under(alphabet=tuple("FEDCBA"), words=bytes([0, 0, 0, 0, 5, 5, 5, 4]))


def test_alphabets_of_one_size_are_alike_only_when_renamed():
    digits, turns = Rules(4, tuple("123456")), [("6612", 1, 1), ("3456", 0, 2)]
    assert key(digits, "renamed", *turns) == key(MASTERMIND, "renamed", *TURNS)
    same_numbers = [("1123", 1, 1), ("4561", 0, 2)]
    assert key(digits, "reordered", *same_numbers) != key(MASTERMIND, "reordered", *TURNS)
    first, second = (Rules(2, tuple(text), leading_zero=False) for text in ("012", "a-0"))
    assert key(first, "renamed", ("10", 1, 0)) == key(second, "renamed", ("a0", 1, 0))
    assert key(first, "renamed", ("10", 1, 0)) != key(second, "renamed", ("a-", 1, 0))


def test_siphash_gives_the_published_vectors():
    def siphash(size):
        data, starts = np.arange(size, dtype=np.uint8), np.array([0, size])
        return hash_texts(data, starts, key=bytes(range(16))).tobytes().hex()

    assert siphash(0) == "a3817f04ba25a8e66df67214c7550293"
    assert siphash(1) == "da87c1d86b99af44347659119b22fc45"
    assert siphash(8) == "3b62a9ba6258f5610f83e264f31497b4"
    assert siphash(63) == "5150d1772f50834a503e069a973fbd7c"


def test_a_key_is_made_as_the_manual_says():
    game = sha256(b'[4,["A","B","C","D","E","F"],"pegs","standard",[true,true]]').digest()[:16]
    turns = np.array([0, 0, 1, 2, 1, 1, 0, 0, 3, 4, 5, 0, 0, 2, 0, 0], np.uint8)
    digest = hash_texts(turns, np.array([0, 16]), key=game)
    assert key(MASTERMIND, "exact", *TURNS) == digest.tobytes().hex()


def test_keys_never_change():
    """Users store keys, so these values hold for every release."""
    turns = ("DEFB", 0, 2), ("DEFA", 0, 2), ("AABC", 1, 1)
    assert [key(MASTERMIND, level, *turns) for level in LEVELS] == [
        "14279773e4e0aac544ca80f30729ccd0",
        "5db2ff565e227fbedd79fba3ab17a218",
        "d1ee7a7f8dc7530e095fe4812d4e070d",
    ]
    assert key(MASTERMIND, "exact", secret="FFAC") == "6c150249c828f680781c09671a716533"
    assert key(MASTERMIND, "renamed", secret="FFAC") == "f7fb5fd20fba00ff9538e5f69161bfca"
    listed = with_words(Rules(3, tuple("cab"), feedback="positional"), [b"\0\1\2", b"\1\1\0"])
    assert key(listed, "renamed", ("abc", 0, 1, 2)) == "b904d853a8adf944191df92b03e937b3"
    barred, tied = Rules(2, alphabet(40), leading_zero=False), cycles(3, 3, 4, 6, 6)
    assert keys(barred, [(tied, None)], "renamed") == ["7aae2063861090cdaa495be98fa7170d"]
    rng = random.Random(1)
    searched = [(regular(rng, 8, 1 + n % 3), None) for n in range(60)]
    joined = "".join(keys(Rules(2, alphabet(8)), searched, "renamed"))
    assert sha256(joined.encode()).hexdigest()[:16] == "bb8a3a791fb75298"
