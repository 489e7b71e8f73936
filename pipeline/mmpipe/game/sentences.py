"""Read feedback in plain English: counts, a sentence for each symbol, and a win.

Every word must be understood, and wording that means different things in different games is
refused. Errors are ValueErrors, worded to follow the quoted text.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, Code, Rules, Score
from mmpipe.parsing.values import NUMBER_WORDS, shown

_NUMBER = "|".join(["[0-9]{1,3}", *sorted(NUMBER_WORDS, key=len, reverse=True)])
_CODE = "(?:secret |hidden |target )?(?:code|word|number|combination|answer|secret|solution)"
_SYMBOL = "(?:digit|number|colou?r|letter|symbol|character|value)s?"
_PLACE = "(?:place|position|spot|slot|location)s?"
_IN = "(?:(?:in|at|on) (?:(?:the|its|their|an?) )?)"
_RIGHT, _WRONG = "(?:right|correct|proper|exact)", "(?:wrong|incorrect|different|another|other)"
_PUT = "(?:placed|positioned|located)"
_WELL, _BADLY = "(?:well|correctly|rightly|properly)", "(?:wrongly|wrong|incorrectly|badly)"
_PLACED = (
    f"{_IN}?{_RIGHT} (?:{_SYMBOL} and )?{_PLACE}|{_IN}(?:own |same )?{_PLACE}"
    f"|{_WELL} {_PUT}|{_PUT} {_WELL}|{_RIGHT} in (?:both )?{_SYMBOL} and {_PLACE}"
    "|exact match(?:es)?"
)
_PRESENT = f"correct|right|present|in common|in the {_CODE}|match(?:es)?"

#: What each phrase says. The first that fits is taken.
_PHRASES = {
    "link": "(?:of (?:them|these|those|which)|but only|but just)",
    "filler": f"of the (?:{_NUMBER})",
    "misplaced": f"{_IN}?{_WRONG} {_PLACE}|{_BADLY} {_PUT}|{_PUT} {_BADLY}|out of {_PLACE}"
    "|misplaced|elsewhere|somewhere else|partial match(?:es)?",
    "unplaced": f"not (?:{_PLACED})",
    "placed": _PLACED,
    "absent": f"not (?:{_PRESENT})(?: at all)?|wrong|incorrect|absent|missing",
    "present": _PRESENT,
    "rest": "(?:all )?the (?:others?(?: one)?|rest)|(?:all )?others",
    "count": f"(?:all )?(?:{_NUMBER})|not (?:a single(?: one)?|one)|none|nothing|neither|both"
    "|all|every(?:thing)?|another(?: one)?|^an?",
    "verb": "is|are|was|were|appears?",
    "but": "but|though|although|however|yet",
    "noun": f"{_SYMBOL}|pegs?|and|while|with|also|only|just|exactly|at all|it|they|that|which"
    "|there|you (?:have|got|guessed)|(?:of |in )?your(?: guess)?|(?:of )?the",
}
_PHRASE = re.compile(
    "|".join(rf"(?P<{kind}>\b(?:{phrase})\b)" for kind, phrase in _PHRASES.items())
    + r"|(?P<other>\w+|[^\s.,;:!()])"
)
_COUNTS = {"both": 2, "another": 1, "another one": 1, "a": 1, "an": 1} | NUMBER_WORDS
_LABELLED = re.compile(r"([a-z][a-z ]*?) ?[:=] ?([0-9]+)[ ,;.]*")

#: What a clause says of its symbols, by the phrases that it holds.
_MEANINGS = {
    frozenset({"placed"}): "exact",
    frozenset({"present", "placed"}): "exact",
    frozenset({"misplaced"}): "misplaced",
    frozenset({"present", "misplaced"}): "misplaced",
    frozenset({"present", "unplaced"}): "misplaced",
    frozenset({"present"}): "common",
    frozenset({"absent"}): "absent",
}
_MARKS = {"exact": EXACT, "misplaced": MISPLACED, "absent": ABSENT}

_WIN = re.compile(
    r"(?:(?:that|this|it|your guess) (?:is|was) |(?:that|it) s )?(?:all )?correct(?: guess)?"
    r"|(?:that|it) (?:s|is) (?:right|it)|win|won|winner|victory|success|bingo|perfect"
    r"|(?:(?:puzzle|code|game) )?(?:solved|cracked|won)|unlocked|congratulations|congrats"
    rf"|(?:you (?:have |ve )?)?(?:win|won)(?: the game)?|(?:you (?:have |ve )?)?"
    rf"(?:got|guessed|found|solved|cracked|broke) (?:it|correctly|right|the puzzle"
    rf"|(?:the|my) (?:correct )?{_CODE}(?: correctly)?)"
)
# These may go with a win, but say nothing alone.
_WITH_A_WIN = re.compile(
    rf"yes|well done|(?:good|great|nice) (?:job|work)|game over|the {_CODE} (?:is|was) \w+|"
)
_TRIES = re.compile(rf" (?:in|after) (?:{_NUMBER}) (?:tr(?:y|ies)|guess(?:es)?|(?:turn|attempt)s?)")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def says_won(text: str, phrases: Iterable[str]) -> bool:
    """Whether a reply announces a win, in one of `phrases` or in the usual English.

    >>> says_won("Correct! You won in 3 tries.", ()), says_won("Correct, but misplaced", ())
    (True, False)
    """
    own = {_words(phrase) or phrase for phrase in phrases}
    if (_words(text) or text.strip()) in own:
        return True
    clauses = [_TRIES.sub("", _words(clause)) for clause in re.split(r"[.,;!]| - ", text)]
    wins = [clause in own or bool(_WIN.fullmatch(clause)) for clause in clauses]
    others = (clause for clause, win in zip(clauses, wins, strict=True) if not win)
    return any(wins) and "?" not in text and all(map(_WITH_A_WIN.fullmatch, others))


def speaks_of_score(text: str) -> bool:
    """Whether a text counts symbols or places them, even if it cannot be read as a score."""
    kinds = {match.lastgroup for match in _PHRASE.finditer(_plain(text))}
    counts = "count" in kinds and bool(kinds & {"present", "placed"})
    return counts or bool(kinds & {"misplaced", "unplaced", "absent"})


def _plain(text: str) -> str:
    text = re.sub("n['\u2019]t", " not", text.lower().replace("(s)", "s"))
    return " ".join(re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", text).split())


@dataclass
class _Clause:
    """A count, and what is said of that many symbols."""

    count: int | None  # None for "the rest"
    linked: bool  # it tells of the symbols that the clause before counted
    phrases: set[str] = field(default_factory=set)
    has_verb: bool = False


def read_sentence(text: str, rules: Rules, pegs: Mapping[str, int]) -> dict[str, int]:
    """Return the counts that a sentence gives. `pegs` has the kind of each word such as `bull`.

    >>> read_sentence("Two are correct, but only one is in place", Rules(3, tuple("123")), {})
    {'exact': 1, 'misplaced': 1}
    """
    said: dict[str, _Clause] = {}
    for clause in _clauses(text, rules.length, pegs):
        if (meaning := _MEANINGS.get(frozenset(clause.phrases))) is None:
            raise ValueError("has a clause that does not say clearly what it counts")
        if said.setdefault(meaning, clause) is not clause:
            raise ValueError("counts the same kind of match twice")
    counts = {meaning: c.count for meaning, c in said.items() if c.count is not None}
    wrong = counts.pop("absent", None)
    for meaning in said.keys() - counts.keys() - {"absent"}:  # "the rest are misplaced"
        if rules.feedback != "pegs" or meaning == "common" or not counts.keys() - {"common"}:
            raise ValueError("does not say how many the rest are")
        whole = counts.get("common", rules.length - (wrong or 0))
        counts[meaning] = whole - counts.get("exact", 0) - counts.get("misplaced", 0)
    if wrong == rules.length and not counts:
        counts["common"] = 0
    score = _score(counts, said, rules)
    if wrong is not None and wrong + sum(score.values()) != rules.length:
        raise ValueError(f"does not add up to {rules.length} symbols")
    return score


def _clauses(text: str, length: int, pegs: Mapping[str, int]) -> list[_Clause]:
    """Split a sentence at each count."""
    text = _plain(text)
    if not _LABELLED.sub("", text):  # as in "right place: 1, wrong place: 2"
        text = _LABELLED.sub(r"\2 \1, ", text)
    clauses: list[_Clause] = []
    before, has_verb = None, False
    for match in _PHRASE.finditer(text):
        kind, words = match.lastgroup, match[0]
        if kind == "other":
            kind = {EXACT: "placed", MISPLACED: "misplaced"}.get(pegs.get(words, ABSENT))
        if kind in ("count", "rest"):
            linked = before in ("link", "but") or words in ("both", "neither")
            count = _count(words, length) if kind == "count" else None
            if words == "all" and clauses:  # "three are correct, but all are misplaced"
                count, linked = clauses[-1].count, True
            clauses.append(_Clause(count, linked, has_verb=has_verb and not clauses))
        elif kind == "verb":
            has_verb = True
            for clause in clauses[-1:]:
                clause.has_verb = True
        elif kind == "link" and before == "count":
            clauses[-1].linked = True
        elif kind is None:
            raise ValueError(f"has {shown(words)}, which is not understood")
        elif kind not in ("link", "but", "filler", "noun"):
            if not clauses:
                raise ValueError(f"says {shown(words)} with no count before it")
            clauses[-1].phrases.add(kind)
        before = before if kind == "noun" else kind
    return clauses


def _count(words: str, length: int) -> int:
    if words in ("all", "every", "everything"):
        return length
    words = words.removeprefix("all ")
    return int(words) if words.isdigit() else _COUNTS.get(words, 0)


def _score(counts: dict[str, int], said: Mapping[str, _Clause], rules: Rules) -> dict[str, int]:
    """Return the game's score from a sentence's counts, in which "correct" is `common`."""
    exact, misplaced, common = map(counts.get, ("exact", "misplaced", "common"))
    if rules.feedback != "pegs":
        if len(counts) == 1 and (common is not None or rules.feedback in counts):
            return {rules.feedback: sum(counts.values())}
        raise ValueError(f"does not give the one count of this game (feedback: {rules.feedback})")
    if common is None:
        # A kind that goes unmentioned is zero, but "none is in place" leaves the other open.
        if len(counts) == 2 or any(counts.values()):
            return {"exact": exact or 0, "misplaced": misplaced or 0}
        raise ValueError("does not give both exact and misplaced")
    if common == 0 and not exact and not misplaced:
        return {"exact": 0, "misplaced": 0}
    part = said.get("misplaced" if exact is None else "exact")
    is_total = next(iter(said)) == "common" and part is not None
    if exact is not None and misplaced is not None:
        is_total = True
    elif part is not None and not part.linked:
        is_total = is_total and exact is not None and said["common"].has_verb
    if not is_total:
        raise ValueError('is ambiguous: "correct" may or may not mean in the right place')
    exact = common - (misplaced or 0) if exact is None else exact
    misplaced = common - exact if misplaced is None else misplaced
    if exact + misplaced != common or min(exact, misplaced) < 0:
        raise ValueError("has counts that do not add up")
    return {"exact": exact, "misplaced": misplaced}


def read_symbol_sentences(text: str, guess: Code, rules: Rules) -> Score | None:
    """Parse a sentence for each symbol in turn, or return None if there are not that many."""
    sentences = [each for each in re.split(r"[.;\n]", text) if each.strip()]
    if len(sentences) != rules.length:
        return None
    marks = []
    for number, (sentence, symbol) in enumerate(zip(sentences, guess, strict=True), 1):
        match = re.fullmatch(rf"(?i)\W*(?:(?:the )?{_SYMBOL} )?\W*(\w+)\W+(.*)", sentence.strip())
        if not match or rules.spellings.find(match[1]) != symbol:
            wanted = shown(rules.alphabet[symbol])
            raise ValueError(f"does not spell the guess: sentence {number} is not about {wanted}")
        kinds = {str(each.lastgroup) for each in _PHRASE.finditer(_plain(match[2]))}
        meaning = _MEANINGS.get(frozenset(kinds - {"verb", "but", "noun"}))
        if meaning not in _MARKS:
            raise ValueError(f"has {shown(sentence.strip())}, which is not understood")
        marks.append(_MARKS[meaning])
    return tuple(marks)
