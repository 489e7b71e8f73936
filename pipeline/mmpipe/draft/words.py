"""What the names, tokens and phrases of a dataset mean. Fit decides only what these leave open."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from mmpipe.game.notation import fold

COUNTS = frozenset({"exact", "misplaced", "common"})
EXACT, MISPLACED = frozenset({"exact"}), frozenset({"misplaced"})
MARKS = ("exact", "misplaced", "absent")
COLOURS = (
    "red|blue|green|yellow|orange|purple|pink|white|black|brown|cyan|magenta|violet|gr[ae]y|teal"
    "|lime|indigo|gold|silver"
)


@lru_cache(maxsize=4096)
def spaced(name: str) -> str:
    """Return a name's words in lower case, with a space between each two.

    >>> spaced("numBlackPegs"), spaced("Guess_1")
    ('num black pegs', 'guess')
    """
    return " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


class Words:
    """Some words, as a regular expression. `name in words` if it has one, perhaps in the plural."""

    def __init__(self, words: str) -> None:
        self._pattern = re.compile(rf"\b(?:{words})(?:e?s)?\b")

    def __contains__(self, name: str) -> bool:
        return bool(self._pattern.search(spaced(name[:200])))


# Names of fields and roles

GUESS = Words("guess|guessed|attempt|try|tries|move|action|play|played|probe|query|proposal")
GAME = Words("id|uid|uuid|guid|game|gameid|puzzle|episode|match|session|trial|run|day|date|task")
ONE_GAME = ("game", "puzzle", "episode", "match", "day", "game number", "game no", "index", "idx")
ID = Words("id|uid|uuid|guid|gameid")
TURN = Words("turn|step|round|attempt|try|move|guess|ply|seq")
LENGTH = Words("length|len|size|digit|peg|position|slot|letter|hole|place|width")
SYMBOLS = Words("alphabet|colou?r|symbol|palette|charset|choice|vocabulary|pool|base")
GROUP = Words("model|llm|agent|player|solver|strategy|difficulty|level|category|variant|tier")
SPLIT = Words("train|training|validation|valid|val|dev|test|eval")
PLAYER = Words("assistant|gpt|model|agent|ai|llm|bot|player|guesser|codebreaker")
PROMPT = Words("system|developer")
EXAMPLE = Words("example|e g|for instance|suppose")
NO_MATCH = Words("none|nothing|nil|out|miss|bagel|empty|no match")

#: Names of what is neither a guess, a score nor a secret, however well it fits.
OTHER = Words(
    "id|index|idx|row|seed|time|timestamp|ts|date|ms|second|latency|elapsed|duration|token|cost"
    "|reward|left|remaining|candidate|length|size|total turn|version"
)
_OF_A_PLAYER = Words(
    "guess|guessed|pred|predicted|prediction|model|llm|agent|player|user|response|last"
    "|submitted|submission|extracted|parsed|completion|attempt"
)

#: How surely a name means the secret. `OTHER_THING` says that it means something else.
OTHER_THING, UNKNOWN, PERHAPS, PROBABLY, SURELY = range(5)
_SECRETS = {
    SURELY: Words(
        "secret|hidden|target|truth|gold|golden|mystery|secretword|targetword"
        "|(?:correct|true|right|actual) (?:answer|solution|code|word|number)"
    ),
    PROBABLY: Words("answer|solution|goal|expected|reference"),
    PERHAPS: Words("code|word|number|combination|passcode|password|label|key"),
}


def secret_rank(name: str) -> int:
    """Say how surely a name means the secret.

    >>> [secret_rank(name) for name in ("model_answer", "x", "code", "answer", "hiddenCode")]
    [0, 1, 2, 3, 4]
    """
    rank = next((rank for rank, words in _SECRETS.items() if name in words), UNKNOWN)
    is_a_players = name in _OF_A_PLAYER and rank != SURELY
    return OTHER_THING if name in OTHER or name in ID or is_a_players else rank


def names_the_secret(name: str) -> bool:
    return secret_rank(name) >= PROBABLY


def may_name_a_game(name: str) -> bool:
    """Whether a name says nothing against its field being the id of a game."""
    is_other = name in GUESS or names_the_secret(name) or count_meanings(name) or name == "text"
    return name in GAME or not is_other


# Scores

_PLACE = "(?:place|position|pos|spot|slot|location)"
_MISPLACED = Words(
    f"misplaced|cow|ball|blow|pico|yellow|partial|pseudo|near|close|present|elsewhere|displaced"
    f"|(?:wrong|incorrect|different|other|out of|not in)(?: \\w+)? {_PLACE}|wrongly placed"
    "|colou?r only|only colou?r"
)
_EXACT = Words(
    f"exact|bull|strike|fermi|green|perfect|placed|(?:right|correct|in)(?: \\w+)? {_PLACE}"
    f"|{_PLACE} (?:correct|match)"
)
_ABSENT = Words("absent|gr[ae]y|miss|missing|wrong|incorrect|none|not in|not present|bagel")
_EXACT_PEG, _MISPLACED_PEG = Words("black|red"), Words("white")  # but a tile's colour may differ
_HIT = Words("hit|correct|right")
_COMMON = Words("common|shared|overlap")
_ANY_COUNT = Words("score|match|matching|matched|feedback|result|colou?r|position|total|peg")


def count_meanings(name: str) -> frozenset[str] | None:
    """Return the score fields that a count of this name may be, or None if it says nothing.

    >>> count_meanings("right_colour_wrong_place"), sorted(count_meanings("correct"))
    (frozenset({'misplaced'}), ['common', 'exact', 'misplaced'])
    """
    if name in _MISPLACED or name in _MISPLACED_PEG:
        return MISPLACED
    if name in _EXACT or name in _EXACT_PEG:
        return EXACT
    if name in _COMMON:
        return frozenset({"common"})
    if name in _ABSENT or name in OTHER or name in TURN:
        return frozenset()
    return COUNTS if name in _HIT or name in _ANY_COUNT else None


#: Initials that are words when they come together: the exact one, and the misplaced one.
_PEG_INITIALS = ("ab", "bw", "sb", "bc", "hb", "rw", "\u26ab\u26aa")
_TILES = {
    **dict.fromkeys("g🟩🟧🟢", "exact"),
    **dict.fromkeys("y🟨🟦🟡", "misplaced"),
    **dict.fromkeys("⬛⬜", "absent"),
}


def peg_meaning(token: str, tokens: Collection[str]) -> str | None:
    """Return the kind of peg that a token is among these, if its words say."""
    for pair in _PEG_INITIALS:
        if token in set(pair) and set(pair) <= set(tokens):
            return MARKS[pair.index(token)]
    for mark in ("exact", "misplaced"):
        if count_meanings(token) == frozenset({mark}):
            return mark
    return "absent" if token in NO_MATCH or token in "-._" else None


def mark_meaning(token: str) -> str | None:
    """Return the mark that a token or a name stands for, if its words say."""
    if (token in _ABSENT and token not in _MISPLACED) or spaced(token) == "not present":
        return "absent"
    if token in _MISPLACED:
        return "misplaced"
    return "exact" if token in _EXACT or token in _HIT else _TILES.get(fold(token))


# Rules that a prompt or a name states

_SYMBOL = r"(?:digit|colou?r|letter|symbol|peg|character)s?"
_DIFFERENT = r"(?:distinct|unique|different|non-repeating)"
_REPEAT = r"(?:repeat|repeti|duplicat)\w*"
_SAYS_DISTINCT = re.compile(
    rf"\b(?:(?:all|with|of|has) (?:\w+ )?{_DIFFERENT} {_SYMBOL}(?! (?:to|available|\())"
    rf"|{_SYMBOL} (?:(?:are|is|must be) )?(?:all )?(?:{_DIFFERENT}|differ)\b"
    rf"|(?:no|without|not|cannot|never) (?:(?:any|be|contain|have|{_SYMBOL}|is|are|may) )*{_REPEAT}"
    rf"|{_REPEAT} (?:{_SYMBOL} )?(?:are |is )?(?:not allowed|forbidden))"
    r"(?! (?:a |your |the |any )?(?:same |previous |earlier )?guess)",
    re.IGNORECASE,
)
_SAYS_REPEATS = re.compile(
    rf"(?<!no )\b(?:{_SYMBOL} (?:may|can) (?:be |contain )?{_REPEAT}"
    rf"|{_REPEAT} (?:{_SYMBOL} )?(?:are |is )?(?:allowed|permitted|possible)"
    rf"|(?:may|can) (?:contain|have|include) {_REPEAT}|with {_REPEAT})",
    re.IGNORECASE,
)
_RANGE = re.compile(r"\b([0-9A-Z])(?: ?[-\u2013] ?|\.\.| to | through | and )([0-9A-Z])\b")
_LIST = re.compile(rf"(?i){_SYMBOL}[^:\n]{{0,20}}(?::| are| from) \[?(\w+(?:, \w+){{2,}})")
#: The length, as a prompt states it.
STATED_LENGTH = r"(?i)(\w+)[- ](?:digit|letter|peg|position|slot)"


def says_repeats(text: str) -> tuple[bool, str] | None:
    """Return whether a text says that symbols may repeat, and its words. None if it is not clear.

    >>> says_repeats("Each digit is unique."), says_repeats("Find the unique 4-digit number")
    ((False, 'digit is unique'), None)
    """
    yes, no = _SAYS_REPEATS.search(text), _SAYS_DISTINCT.search(text)
    if yes and not no:
        return True, yes[0]
    return (False, no[0]) if no and not yes else None


def allows_repeats(name: str) -> bool | None:
    """Return whether a flag of this name allows repeats or forbids them, if it is such a rule.

    >>> [allows_repeats(name) for name in ("allowDuplicates", "unique_digits", "has_repeats")]
    [True, False, None]
    """
    name, allowed = spaced(name), "(?:allow|allowed|allows|permit|with|can)"
    allows = rf"(?:{allowed} )?(?:{_REPEAT}|replacement)(?: {_SYMBOL})?(?: {allowed})?"
    if re.fullmatch(allows, name):
        return None if name == "duplicate" else True  # that marks a copy of a record
    forbids = rf"(?:no|without) {_REPEAT}(?: {_SYMBOL})?|(?:unique|distinct) {_SYMBOL}|distinct"
    return False if re.fullmatch(forbids, name) else None


def stated_alphabets(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each phrase that may give the symbols, as a range or a list, and those symbols."""
    for match in _RANGE.finditer(text):
        if match[1].isdigit() == match[2].isdigit():
            yield match[0], tuple(map(chr, range(ord(match[1]), ord(match[2]) + 1)))
    yield from ((match[0], tuple(match[1].split(", "))) for match in _LIST.finditer(text))
