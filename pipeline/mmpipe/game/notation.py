"""Parse and format feedback text: `ooxx`, `1A2B`, `1 bull, 2 cows`, `G-Y--`, or a sentence.

Errors are ValueErrors, worded to follow the quoted text.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from mmpipe.game.rules import ABSENT, EXACT, MISPLACED, SCORE_FIELDS, Code, Notation, Rules, Score
from mmpipe.game.scoring import format_marks, score
from mmpipe.parsing.values import NUMBER_WORDS, counted, shown

PLAIN_MARKS = Notation(exact=("G",), misplaced=("Y",), absent=("-",))

# Understood in every game but a positional one, where black often means absent.
_PEG_WORDS = dict.fromkeys(("black", "bull", "strike", "exact"), EXACT) | dict.fromkeys(
    ("white", "cow", "ball", "misplaced"), MISPLACED
)
# Understood in every positional game, unless its notation gives them a meaning.
_MARK_WORDS = {"correct": EXACT, "present": MISPLACED, "misplaced": MISPLACED, "absent": ABSENT}
_FILLER = -1
_FILLER_WORDS = dict.fromkeys(("peg", "and"), _FILLER)
_SEPARATORS = r"""\s,;:=/|()\[\]{}<>'"\ufe0f"""
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width ASCII
_NO_PEGS = re.compile(r"\s*(no|zero|0) pegs?\s*", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE = re.compile(r"\b(is|was)\b")
_LONGEST_TEXT = 4096
MARK_NAMES = {EXACT: "exact", MISPLACED: "misplaced", ABSENT: "absent"}


class _Tokenizer:
    """Splits feedback text into a notation's tokens and numbers, trying longer tokens first."""

    def __init__(self, notation: Notation, with_words: bool) -> None:
        kinds = {EXACT: notation.exact, MISPLACED: notation.misplaced, ABSENT: notation.absent}
        self.kinds = {fold(token): kind for kind, tokens in kinds.items() for token in tokens}
        self.known = ", ".join(f"{'/'.join(t)} {MARK_NAMES[k]}" for k, t in kinds.items() if t)
        self.word = re.compile(f"[0-9]?(?:(?:{self._alternatives()})[0-9]?)+")
        number_words: list[str] = []
        if with_words:
            # The notation wins over a built-in word that its own tokens can spell.
            spelt = re.compile(f"(?:{self._alternatives()})+")
            words = _PEG_WORDS | _FILLER_WORDS
            self.kinds |= {word: kind for word, kind in words.items() if not spelt.fullmatch(word)}
            number_words = [word for word in NUMBER_WORDS if not spelt.fullmatch(word)]
        elif not _MARK_WORDS.keys() & self.kinds.keys():
            self.kinds |= _MARK_WORDS
        for word, kind in list(self.kinds.items()):
            if len(word) > 2 and word.isalpha() and "s" not in self.kinds:
                self.kinds = {f"{word}s": kind, f"{word}(s)": kind} | self.kinds
        self.token = re.compile(self._alternatives())
        # A number word must not be the start of a token, as "no" is of "no match".
        number_words = [
            w for w in number_words if not any(t.startswith(f"{w} ") for t in self.kinds)
        ]
        word = "|".join(sorted(number_words, key=len, reverse=True)) or "(?!)"
        stray = rf"[^\W\d_]+|[^{_SEPARATORS}]"
        self.item = re.compile(rf"\b({word})\b|({self._alternatives()})|([0-9]+)|({stray})")

    def _alternatives(self) -> str:
        return "|".join(map(re.escape, sorted(self.kinds, key=len, reverse=True))) or "(?!)"

    def read(self, text: str) -> list[tuple[bool, int]]:
        """Return each token as (True, its kind), and each number as (False, its value)."""
        items = []
        for match in self.item.finditer(fold(text)):
            word, token, digits, stray = match.groups()
            if stray:
                raise self.unknown_token(stray)
            if not token:
                items.append((False, NUMBER_WORDS[word] if word else int(digits[:30])))
            elif self.kinds[token] != _FILLER:
                items.append((True, self.kinds[token]))
        return items

    def unknown_token(self, text: str) -> ValueError:
        known = f"the notation ({self.known})" if self.known else "any notation"
        return ValueError(f"has {shown(text)}, which is not in {known}; set rules.notation")


_tokenizer = lru_cache(maxsize=256)(_Tokenizer)


def fold(token: str) -> str:
    """Normalise a token for comparison: lower case, normal width, no emoji selector."""
    text = token.lower().replace("\ufe0f", "")
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_NARROW))


@lru_cache(maxsize=4096)
def read_counts(text: str, rules: Rules) -> dict[str, int]:
    """Parse text such as `1A2B` into counts by score field.

    Raises ValueError, with a message that is worded to follow the quoted text.
    """
    if len(text) > _LONGEST_TEXT:
        raise ValueError("is far too long for a score")
    fields = SCORE_FIELDS[rules.feedback]
    try:
        return _counts_in_notation(text, rules.notation, fields)
    except ValueError:
        if says_won(text, rules.notation.win):
            return dict(zip(fields, perfect_score(rules), strict=True))
        pegs = _tokenizer(rules.notation, with_words=True).kinds
        words = {word: kind for word, kind in pegs.items() if len(word) > 2}
        if not _speaks_of_score(text) and not words.keys() & set(_WORD.findall(fold(text))):
            raise
    return _read_sentence(text, rules, words)


def perfect_score(rules: Rules) -> Score:
    """Return the score of a guess that is the secret."""
    return score(rules, range(rules.length), range(rules.length))


def is_remark(reply: object, rules: Rules) -> bool:
    """Whether a reply is words that make no attempt at a score, as a mistyped score does."""
    if not isinstance(reply, str) or len(reply) > _LONGEST_TEXT or _speaks_of_score(reply):
        return False
    tokens = _tokenizer_of(rules).token
    words = _WORD.findall(fold(reply))
    begins_with_token = bool(words) and words[0] != "a" and is_tokens(words[0], rules)
    is_counted = begins_with_token or re.match(r"\W*[0-9]", reply) or mark_run(reply, rules) > 1
    # A run of one or two letters, as in GGGG, is a score in some other notation.
    return not is_counted and any(len(set(tokens.sub("", word))) > 2 for word in words)


def mark_run(text: str, rules: Rules) -> int:
    """Count the notation's tokens that a text begins with, allowing for one stray character."""
    tokenizer, count, spare = _tokenizer_of(rules), 0, 1
    for word in re.findall(f"[^{_SEPARATORS}]+", fold(text[:_LONGEST_TEXT])):
        rest, found = tokenizer.token.subn("", word)
        spare -= len(rest.strip("."))
        if spare < 0:
            break
        count += found
    return count


def is_tokens(word: str, rules: Rules) -> bool:
    """Whether a word is made of the notation's tokens, and perhaps their counts."""
    return bool(_tokenizer_of(rules).word.fullmatch(fold(word[:16])))


def _tokenizer_of(rules: Rules) -> _Tokenizer:
    if rules.feedback != "positional":
        return _tokenizer(rules.notation, with_words=True)
    return _tokenizer(rules.notation if rules.notation.tokens else PLAIN_MARKS, with_words=False)


def _counts_in_notation(text: str, notation: Notation, fields: tuple[str, ...]) -> dict[str, int]:
    if _NO_PEGS.fullmatch(text):
        return dict.fromkeys(fields, 0)
    items = _tokenizer(notation, with_words=True).read(text)
    tokens = [value for is_token, value in items if is_token]
    numbers = [value for is_token, value in items if not is_token]
    if not tokens and numbers:
        return name_numbers(numbers, fields)
    if not numbers:
        counts = {kind: tokens.count(kind) for kind in tokens}
    elif len(tokens) == len(numbers) and all(a[0] != b[0] for a, b in pairwise(items)):
        counts = dict(zip(tokens, numbers, strict=True))  # they alternate, as in 1A2B
        if len(counts) < len(tokens):
            raise ValueError("counts the same kind of match twice")
    else:
        raise ValueError("must give a number with every token, or with none")
    named = {MARK_NAMES[kind]: count for kind, count in counts.items() if kind != ABSENT}
    return dict.fromkeys(fields, 0) | named


def name_numbers(numbers: list[int], fields: tuple[str, ...]) -> dict[str, int]:
    """Pair bare numbers with the game's score fields. Raises ValueError."""
    if len(numbers) != len(fields):
        given = counted(len(numbers), "number")
        raise ValueError(f"gives {given}, but a score in this game is {' and '.join(fields)}")
    return dict(zip(fields, numbers, strict=True))


def read_marks(text: str, guess: Code | None, rules: Rules) -> Score:
    """Parse marks, alone (`G-Y--`), each after its symbol (`a<red> p<yellow>`), or in words."""
    if len(text) > _LONGEST_TEXT:
        raise ValueError("is far too long for a score")
    tokenizer = _tokenizer_of(rules)
    try:
        marks = _marks_alone(text, tokenizer)
        problem = ValueError(f"has {len(marks)} marks, not {rules.length}")
    except ValueError as error:
        marks, problem = (), error
    if len(marks) == rules.length:
        return marks
    if says_won(text, rules.notation.win):
        return perfect_score(rules)
    if guess and _SENTENCE.search(text) and (stated := _read_symbol_sentences(text, guess, rules)):
        return stated
    if guess and (labelled := _marks_after_symbols(fold(text), guess, rules, tokenizer)):
        return labelled
    raise problem


@lru_cache(maxsize=4096)
def _marks_alone(text: str, tokenizer: _Tokenizer) -> Score:
    items = tokenizer.read(text)
    if numbers := [value for is_token, value in items if not is_token]:
        raise tokenizer.unknown_token(str(numbers[0]))
    return tuple(kind for _, kind in items)


def _marks_after_symbols(
    text: str, guess: Code, rules: Rules, tokenizer: _Tokenizer
) -> Score | None:
    """Parse `a<red> p<yellow>`, or return None if the text does not begin in that form."""
    gap = re.compile(f"(?:(?!{tokenizer.token.pattern})[{_SEPARATORS}])*")
    word = re.compile(rf"\w+|[^{_SEPARATORS}]|$")

    def skip(pattern: re.Pattern[str], at: int) -> int:
        return match.end() if (match := pattern.match(text, at)) else at

    marks: list[int] = []
    at = skip(gap, 0)
    for number in guess:
        symbol = fold(rules.alphabet[number])
        if not text.startswith(symbol, at):
            spellings = sorted(fold(other) for other, n in rules.numbers.items() if n == number)
            symbol = next((s for s in reversed(spellings) if text.startswith(s, at)), symbol)
        if not text.startswith(symbol, at):
            if not marks:
                return None
            raise ValueError(f"does not spell the guess: symbol {len(marks) + 1} is not {symbol!r}")
        after = at + len(symbol)
        at = skip(gap, after)
        if (token := tokenizer.token.match(text, at)) is None:
            if not marks and at == after:
                return None
            raise tokenizer.unknown_token(text[at : skip(word, at)])
        marks.append(tokenizer.kinds[token[0]])
        at = skip(gap, token.end())
    if at < len(text):
        raise ValueError(f"goes on after its {rules.length} marks")
    return tuple(marks)


def format_score(rules: Rules, score: Score) -> str:
    """Write a score in the rules' notation, in a form that parses back to the same score."""
    if rules.feedback == "positional":
        return _format_tiles(rules.notation, score)
    return _format_pegs(rules.notation, *score) if rules.feedback == "pegs" else str(score[0])


def _format_tiles(notation: Notation, score: Score) -> str:
    if not (notation.exact and notation.misplaced and notation.absent):
        return format_marks(score)
    tokens = (notation.absent[0], notation.misplaced[0], notation.exact[0])
    separator = " " if max(map(len, tokens)) > 1 else ""
    return separator.join([tokens[mark] for mark in score])


def _format_pegs(notation: Notation, exact: int, misplaced: int) -> str:
    if not (notation.exact and notation.misplaced):
        return f"{exact},{misplaced}"
    first, second = notation.exact[0], notation.misplaced[0]
    if {fold(first), fold(second)} == {"o", "x"} or first.isdigit() or second.isdigit():
        return first * exact + second * misplaced
    if len(first) == len(second) == 1:
        return f"{exact}{first}{misplaced}{second}"
    return f"{exact} {first}, {misplaced} {second}"


def describe_score(rules: Rules, score: Score) -> str:
    """Write a score in words, for a message.

    >>> describe_score(Rules(4, tuple("ABCDEF")), (2, 1))
    '2 exact, 1 misplaced'
    """
    if rules.feedback == "positional":
        return format_marks(score)
    counts = zip(score, SCORE_FIELDS[rules.feedback], strict=True)
    return ", ".join(f"{count} {field}" for count, field in counts).replace("common", "in common")


# Feedback in plain English. Every word must be understood, and wording that means different things
# in different games is refused.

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
_MARKS = {name: mark for mark, name in MARK_NAMES.items()}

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


def _only_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def says_won(text: str, phrases: Iterable[str]) -> bool:
    """Whether a reply announces a win, in one of `phrases` or in the usual English.

    >>> says_won("Correct! You won in 3 tries.", ()), says_won("Correct, but misplaced", ())
    (True, False)
    """
    own = {_only_words(phrase) or phrase for phrase in phrases}
    if (_only_words(text) or text.strip()) in own:
        return True
    clauses = [_TRIES.sub("", _only_words(clause)) for clause in re.split(r"[.,;!]| - ", text)]
    wins = [clause in own or bool(_WIN.fullmatch(clause)) for clause in clauses]
    others = (clause for clause, win in zip(clauses, wins, strict=True) if not win)
    return any(wins) and "?" not in text and all(map(_WITH_A_WIN.fullmatch, others))


def _speaks_of_score(text: str) -> bool:
    """Whether a text counts symbols or places them, even if it cannot be read as a score."""
    kinds = {match.lastgroup for match in _PHRASE.finditer(_normalised(text))}
    counts = "count" in kinds and bool(kinds & {"present", "placed"})
    return counts or bool(kinds & {"misplaced", "unplaced", "absent"})


def _normalised(text: str) -> str:
    text = re.sub("n['\u2019]t", " not", text.lower().replace("(s)", "s"))
    return " ".join(re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", text).split())


@dataclass
class _Clause:
    """A count, and what is said of that many symbols."""

    count: int | None  # None for "the rest"
    linked: bool  # it tells of the symbols that the clause before counted
    phrases: set[str] = field(default_factory=set)
    has_verb: bool = False


def _read_sentence(text: str, rules: Rules, pegs: Mapping[str, int]) -> dict[str, int]:
    """Return the counts that a sentence gives. `pegs` has the kind of each word such as `bull`.

    >>> _read_sentence("Two are correct, but only one is in place", Rules(3, tuple("123")), {})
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
    score = _sentence_score(counts, said, rules)
    if wrong is not None and wrong + sum(score.values()) != rules.length:
        raise ValueError(f"does not add up to {rules.length} symbols")
    return score


def _clauses(text: str, length: int, pegs: Mapping[str, int]) -> list[_Clause]:
    """Split a sentence at each count."""
    text = _normalised(text)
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
            if clauses:
                clauses[-1].has_verb = True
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


def _sentence_score(
    counts: dict[str, int], said: Mapping[str, _Clause], rules: Rules
) -> dict[str, int]:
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


def _read_symbol_sentences(text: str, guess: Code, rules: Rules) -> Score | None:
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
        kinds = {str(each.lastgroup) for each in _PHRASE.finditer(_normalised(match[2]))}
        meaning = _MEANINGS.get(frozenset(kinds - {"verb", "but", "noun"}))
        if meaning not in _MARKS:
            raise ValueError(f"has {shown(sentence.strip())}, which is not understood")
        marks.append(_MARKS[meaning])
    return tuple(marks)
