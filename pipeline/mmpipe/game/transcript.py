"""Find the turns in a text by a pattern, and account for the text that it passes over.

A passed-over line is a missed turn if it holds a code where the matched turns hold their guess.
Where a code alone proves little (in a game of words, beside another turn, anywhere else in a line,
or if it is mistyped), a score must follow it too.
"""

import re
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import regex

from mmpipe.game.codes import read_guess
from mmpipe.game.history import SCORE_NAMES, TURN_NAMES, Missed, Unanswered, read_score
from mmpipe.game.notation import format_score, is_remark, is_tokens, mark_run
from mmpipe.game.rules import MAX_TURNS, Rules
from mmpipe.game.scoring import is_win
from mmpipe.game.sentences import says_won
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.patterns import Deadline, compile_pattern
from mmpipe.parsing.values import to_count

#: A turn's fields as text, or what stands in for one.
TextTurn = dict[str, str | None] | Missed | Unanswered

_NEAR = 200  # characters either side of a code that are looked at
_WORDS_TO_A_SCORE = 4
_MOST_TYPO_TERMS = 5000
_LETTERS_FOR_WORDS = 20  # with this many letters in the alphabet, prose is full of codes
_WORD = re.compile(r"[^\W_]+")
_PUNCTUATION = " \t\r.,;:=>*`'\"()[]|\u2192"
_SENTENCE_END = re.compile(r"^.*[.!?;]\s", re.DOTALL)
_BESIDE_A_MATCH = re.compile(r"\w\0|\0\0|\0[^\n\0]*?[^\s\0.,;:()\[\]'\"]")
_JOINT = re.compile(r"^[\]).'\"*]*\s*(?:[-=]* ?>+|[:=\u2192]|[-\u2013\u2014](?= ))?")
_AFTER_A_WORD = re.compile(r'(?<=[a-z,] )|(?<=[a-z,] ")')
_TWO_WORDS = re.compile(r'[",.]* ([A-Za-z]+)[,.]? "?([A-Za-z]+)\b')
_FULL_WIDTH = {narrow: narrow + 0xFEE0 for narrow in range(0x21, 0x7F)}
_SYNTAX = re.compile(r"\\.|\[[^]]*\]|\{[^}]*\}|\(\?P?<\w+>|\(\?[a-z]+")


class _Match(NamedTuple):
    start: int
    stop: int
    groups: dict[str, str | None]
    spans: dict[str, tuple[int, int]]  # of the groups that took part


class _Style(NamedTuple):
    """How a matched turn is written."""

    lead: str  # the words before the guess
    is_spaced: bool  # the guess has spaces between its symbols
    is_capitalised: bool
    joint: str  # what is between the guess and its score
    tail: str  # all that follows the guess, with 0 for each number; empty if it has none
    inline: bool  # it does not begin its line


class _Code(NamedTuple):
    """A code in passed-over text, or what is one typo from a code."""

    text: str
    legal: bool
    before: str  # its line, from the start or from the match before it
    after: str  # the rest of its line, up to any match
    next_line: str
    shares_line: bool  # with a match


class Transcript:
    """Reads turns from texts by `input.pattern`, leaving out the lines of `input.ignore`."""

    def __init__(self, pattern: str, ignore: str | None, seconds: float) -> None:
        self.pattern, self.seconds = compile_pattern(pattern), seconds
        self._ignore = None if ignore is None else compile_pattern(f"(?m){ignore}")
        self.names = tuple(name for name in self.pattern.groupindex if name in TURN_NAMES)
        self._fields = [SCORE_NAMES.get(name) for name in self.names]
        self._has_both_counts = {"exact", "misplaced"}.issubset(self._fields)
        # With no matched turn to learn from, the pattern's own words show where a guess stands.
        self._lead = _shape(_SYNTAX.sub(" ", re.split(r"\(\?P?<guess>", pattern)[0]))

    def heeded(self, text: str) -> str:
        """Return a text with the lines that `ignore` touches left blank. Raises TimeoutError."""
        return text if self._ignore is None else without_lines(text, self._ignore, self.seconds)

    def completed(self, groups: Sequence[str | None]) -> Sequence[str | None]:
        """Return a match's groups. If only one of exact and misplaced took part, the other is 0."""
        if not self._has_both_counts or None not in groups:
            return groups
        given = {f for f, text in zip(self._fields, groups, strict=True) if f and text is not None}
        if given not in ({"exact"}, {"misplaced"}):
            return groups
        other = self._fields.index("misplaced" if "exact" in given else "exact")
        return ["0" if at == other else text for at, text in enumerate(groups)]

    def turns(self, texts: Sequence[str], rules: Rules) -> list[TextTurn]:
        """Return the turns of one record's texts, missed ones too. Raises TimeoutError."""
        text, matches = self._matches(texts)
        styles, turns = _styles(text, matches), list[TextTurn]()
        start, stops = 0, [*(match.start for match in matches), len(text)]
        for match, stop in zip(matches, stops[1:], strict=True):
            for code in _codes(text, start, match.start, styles, rules):
                if not _is_echo(code, match) and self._is_turn(code, styles, rules):
                    turns.append(Missed(_line(code)))
            start = match.stop
            rest = text[start : min(stop, start + _NEAR)].partition("\n")[0]
            turns.append(_turn(text, match, rest, rules, is_last=match is matches[-1]))
        codes = list(_codes(text, start, len(text), styles, rules))
        return turns + self._ending(codes, styles, turns, rules)

    def is_plain(self, texts: Sequence[str], rules: Rules) -> bool:
        """Whether the matches are all the turns, whatever their guesses and scores may be."""
        text, matches = self._matches(texts)
        styles, starts = _styles(text, matches), [0, *(match.stop for match in matches)]
        stops = [*(match.start for match in matches), len(text)]
        for start, stop in zip(starts[::-1], stops[::-1], strict=True):
            for code in _codes(text, start, stop, styles, rules):
                if self._may_end(code, styles) or self._is_turn(code, styles, rules):
                    return False
        return self.turns(texts, rules) == [match.groups for match in matches]

    def stray(self, text: str, beside: str, rules: Rules | None) -> str | None:
        """Return the first line that is a turn, in a text that lies `beside` a record's text."""
        text, matches = self._matches([text])
        for match in matches:
            if rules is None or _is_plainly_a_turn(match, rules):
                return _whole_line(text, match)
        if rules is None or not _finder(rules).search(text):
            return None
        styles = _styles(*self._matches([beside]))
        codes = _codes(text, 0, len(text), styles, rules)
        return next((_line(code) for code in codes if self._is_turn(code, styles, rules)), None)

    def _matches(self, texts: Sequence[str]) -> tuple[str, list[_Match]]:
        """Return the texts as the lines of one, and the matches in each, up to one too many."""
        texts, deadline = list(map(self.heeded, texts)), Deadline(self.seconds)
        matches, offset = list[_Match](), 0
        for text in texts:
            found = self.pattern.finditer(text, timeout=deadline.left())
            for match in islice(found, MAX_TURNS + 1 - len(matches)):
                values = self.completed([match[name] for name in self.names])
                groups = dict(zip(self.names, values, strict=True))
                spans = {
                    name: (match.start(name) + offset, match.end(name) + offset)
                    for name in self.names
                    if match[name] is not None
                }
                start, stop = match.start() + offset, match.end() + offset
                matches.append(_Match(start, stop, groups, spans))
            offset += len(text) + 1
        return "\n".join(texts), matches

    def _is_placed(self, code: _Code, styles: Sequence[_Style]) -> bool:
        """Whether a code stands where the matched turns hold their guess."""
        leads = {_shape(code.before)}
        if any(style.inline for style in styles):
            leads.add(_shape(_SENTENCE_END.sub("", code.before)))
        if not styles:
            return any(_alike(lead.strip("0 "), self._lead) for lead in leads)
        return any(_alike(lead, style.lead) for lead in leads for style in styles)

    def _is_turn(self, code: _Code, styles: Sequence[_Style], rules: Rules) -> bool:
        reply = _reply(code, styles)
        if not self._is_placed(code, styles):
            if not code.legal or reply != code.after:
                return False
            has_arrow = _follows_joint(code, styles) and ">" in reply[:4]
            is_plain = has_arrow and not _is_of_words(rules)
            return is_plain or _looks_scored(code, reply, styles, rules)
        if _is_of_words(rules) and reply != code.after and not _is_spaced_alike(code, styles):
            return False  # a heading, above a guess whose letters happen to be marks
        if code.legal and not code.shares_line and not _may_be_prose(code, styles, rules):
            return True
        if code.legal and not _is_of_words(rules) and _follows_joint(code, styles):
            return True
        # The score may come some words later, as in "slate gets --G--".
        words, most = reply.split(), 1 if _is_capitalised(code, styles) else _WORDS_TO_A_SCORE
        later = (" ".join(words[at:]) for at in range(1, most + 1) if code.legal)
        return any(_looks_scored(code, each, styles, rules) for each in (reply, *later))

    def _may_end(self, code: _Code, styles: Sequence[_Style]) -> bool:
        """Whether a code is written as a last guess: in place, and alone or before the joint."""
        if not code.legal or _is_capitalised(code, styles) or not _is_spaced_alike(code, styles):
            return False
        is_alone = not _WORD.search(code.after) and not code.after.endswith((")", ":"))
        return (is_alone or _follows_joint(code, styles)) and self._is_placed(code, styles)

    def _ending(
        self,
        codes: Sequence[_Code],
        styles: Sequence[_Style],
        turns: Sequence[TextTurn],
        rules: Rules,
    ) -> list[TextTurn]:
        """Return the turns after the last match. The last of them may lack a score."""
        missed = {code for code in codes if self._is_turn(code, styles, rules)}
        placed = [code for code in codes if code in missed or self._may_end(code, styles)]
        if not placed:
            return []
        last, earlier = placed[-1], [Missed(_line(code)) for code in placed[:-1] if code in missed]
        reply = _without_joint(last.after, styles) or _without_joint(last.next_line, styles)
        is_words = is_remark(reply, rules) and not _looks_scored(last, reply, styles, rules)
        # Where no pegs are written as nothing, an arrow to nothing may be that score.
        may_be_zero = "feedback" in self.names and not format_score(rules, (0,) * rules.score_width)
        is_silent = not reply and not (may_be_zero and last.after.strip(" .!*`'\")]"))
        may_end = is_silent or is_words or says_won(reply, rules.notation.win)
        if last in missed and not (last.legal and may_end and len(self.names) > 1):
            return [*earlier, Missed(_line(last))]
        if turns and not reply and _is_win(turns[-1], rules):
            return [*earlier]
        if reply and (last in missed or says_won(reply, rules.notation.win)):
            return [*earlier, {"guess": last.text, "feedback": reply}]
        return [*earlier, Unanswered(last.text)]


def without_lines(text: str, pattern: regex.Pattern[str], seconds: float) -> str:
    """Return a text in which each line that a pattern touches is blank. Raises TimeoutError."""
    text, kept, at = text.replace("\r\n", "\n"), [], 0
    while at < len(text) and (match := pattern.search(text, at, timeout=seconds)):
        start = text.rfind("\n", 0, match.start()) + 1
        stop = text.find("\n", max(match.end() - 1, match.start())) + 1 or len(text)
        kept += [text[at:start], "\n" * text.count("\n", start, stop)]
        at = stop
    return "".join([*kept, text[at:]])


def may_hide_a_turn(passed_over: str, rules: Rules) -> bool:
    """Whether `turns` could find more than the matches, given a text with NUL for each match."""
    return bool(_finder(rules).search(passed_over) or _BESIDE_A_MATCH.search(passed_over))


@lru_cache(maxsize=256)
def _finder(rules: Rules) -> regex.Pattern[str]:
    """Compile a pattern for a code, in the group `legal`, or for one with a typo."""
    wide = {name.translate(_FULL_WIDTH) for name in rules.numbers}
    names = sorted({*rules.numbers, *wide}, key=lambda name: (-len(name), name))
    escaped, length = list(map(regex.escape, names)), rules.length
    is_short = len(names[0]) == 1
    symbol = f"[{''.join(escaped)}]" if is_short else f"(?i:{'|'.join(escaped)})"
    gap, ends = r"""['"]?[,;|/-]? ?['"]?""", r"(?![^\W_])"

    def run(count: int, group: str) -> str:
        """Return a pattern for some symbols, with the same gap between each two."""
        more = f"(?P<{group}>{gap}){symbol}(?:(?P={group}){symbol}){{{count - 2}}}"
        return symbol + more * (count > 1)

    goes_on = f"(?P=gap){symbol}{ends}" if length > 2 else "(?!)"  # as a list of the symbols does
    choices = [f"(?P<legal>{run(length, 'gap')}){ends}(?!{goes_on})"]
    if rules.notation.tokens and not _is_of_words(rules):  # a score may touch its guess
        token = "|".join(map(regex.escape, rules.notation.tokens))
        score = f"(?i:[0-9]?(?:{token})){{1,{length}}}[0-9]?"
        choices.append(f"(?P<legal>{symbol}{{{length}}})(?=\\w?{score}{ends})")
    # A typo leaves too little of a very short code, and a huge game makes too large a pattern.
    if length > 2 and length**2 * (1 if is_short else len(names)) <= _MOST_TYPO_TERMS:
        choices += [f"(?:{'|'.join(_typos(symbol, length, is_short))}){ends}"]
        choices += [run(length - 1, "part") + ends]
    return regex.compile(rf"(?<![^\W_])(?:{'|'.join(choices)})")


def _typos(symbol: str, length: int, is_short: bool) -> Iterator[str]:
    """Yield patterns for a code that has a stray character, in a symbol's place or beside one."""
    gap = r"""[ ,;'".]{1,4}""" + ("" if is_short else r"(?:\w )?")
    misspelt = r"\w\w?" if is_short else r"\w+(?:[ .][^\W\d]+)?"
    for before in range(length):  # with gaps between the symbols
        yield f"(?:{symbol}{gap}){{{before}}}{misspelt}(?:{gap}{symbol}){{{length - before - 1}}}"
    for before in range(length + 1 if is_short else 0):  # and with none
        stray = "." if 0 < before < length - 1 else r"(?:[^\W_]|[ .](?=\w))"
        after = f"{max(length - before - 1, 0)},{length - before}"
        yield f"{symbol}{{{before}}}{stray}{symbol}{{{after}}}"


@lru_cache(maxsize=256)
def _is_of_words(rules: Rules) -> bool:
    letters = sum(map(str.isalpha, rules.alphabet)) if not rules.separator else 0
    return letters >= _LETTERS_FOR_WORDS


def _codes(
    text: str, start: int, stop: int, styles: Sequence[_Style], rules: Rules
) -> Iterator[_Code]:
    """Yield the codes in the part of a text that lies between two matches.

    In a game of words, it leaves out a word amid others, unless guesses are written so.
    """
    part = text[start:stop]
    follows_match = start > 0 and text[start - 1] != "\n"
    has_wordy_joint = any(_WORD.search(style.joint) for style in styles)
    skips_prose = _is_of_words(rules) and rules.feedback == "positional" and not has_wordy_joint
    for match in _finder(rules).finditer(part, overlapped=True):
        if skips_prose and _is_amid_words(part, match, rules):
            continue
        _, newline, before = part[max(match.start() - _NEAR, 0) : match.start()].rpartition("\n")
        after, ends, below = part[match.end() : match.end() + _NEAR].partition("\n")
        shares_line = (follows_match and not newline) or (not ends and stop < len(text))
        next_line = below.strip().partition("\n")[0]
        yield _Code(match[0], bool(match["legal"]), before, after.rstrip(), next_line, shares_line)


def _is_amid_words(text: str, match: regex.Match[str], rules: Rules) -> bool:
    """Whether a code has a word before it, and after it two words that are no marks."""
    following = _TWO_WORDS.match(text, match.end())
    if not following or not _AFTER_A_WORD.match(text, match.start()):
        return False
    return not any(is_tokens(word, rules) for word in following.groups())


def _styles(text: str, matches: Sequence[_Match]) -> list[_Style]:
    """Return the distinct ways in which the matched turns are written."""
    styles: dict[_Style, None] = {}
    for before, match in zip([None, *matches], matches, strict=False):
        start, stop = match.spans.get("guess", (match.start, match.start))
        line = text[max(start - _NEAR, 0) : start].rpartition("\n")[2]
        own = line[max(len(line) - (start - before.stop), 0) :] if before else line
        has_words = _WORD.search(text[match.start : start])  # so that prose may come before them
        lead = _shape(_SENTENCE_END.sub("", own) if has_words else own)
        score = min((at for at, _ in match.spans.values() if at >= stop), default=match.stop)
        inline = own != line or lead != _shape(own)
        guess, tail = text[start:stop].strip(), _pattern_of(text[stop : match.stop][:_NEAR])
        tail = tail if "0" in tail else ""
        styles[_Style(lead, " " in guess, guess.istitle(), text[stop:score], tail, inline)] = None
    return list(styles)[:_NEAR]


def _shape(text: str) -> str:
    """Return a text's words, with 0 for each number."""
    return " ".join(_WORD.findall(re.sub("[0-9]+", "0", text.lower())))


def _pattern_of(text: str) -> str:
    return re.sub("[0-9]+", "0", "".join(text.lower().split()))


@lru_cache(maxsize=4096)
def _alike(one: str, other: str) -> bool:
    """Whether two texts differ by no more than a typo or so."""
    if one == other or abs(len(one) - len(other)) > 3:
        return one == other
    return SequenceMatcher(None, one, other).ratio() >= 0.8


def _may_be_prose(code: _Code, styles: Sequence[_Style], rules: Rules) -> bool:
    return _is_of_words(rules) or _is_capitalised(code, styles)


def _is_capitalised(code: _Code, styles: Sequence[_Style]) -> bool:
    """Whether a code is written as the first word of a sentence is, and no matched guess is."""
    is_word = code.text.isalpha() and code.text.istitle() and len(code.text) > 1
    return is_word and not any(style.is_capitalised for style in styles)


def _is_spaced_alike(code: _Code, styles: Sequence[_Style]) -> bool:
    if not styles:
        return not code.text.istitle()
    return any(style.is_spaced == (" " in code.text) for style in styles)


def _follows_joint(code: _Code, styles: Sequence[_Style]) -> bool:
    joints = {style.joint.strip() for style in styles} - {""}
    return (code.after or code.next_line).strip().startswith(tuple(joints))


def _reply(code: _Code, styles: Sequence[_Style]) -> str:
    """Return the text in which a code's score would be."""
    is_below = [("\n" in style.joint) for style in styles]
    if not code.after.strip(_PUNCTUATION):
        return code.next_line if any(is_below) or not styles else code.after
    return "" if styles and all(is_below) else code.after


def _without_joint(reply: str, styles: Sequence[_Style]) -> str:
    """Return a reply without the arrow or the words that lead to a score."""
    reply = reply.strip()
    for joint in sorted({style.joint.strip() for style in styles}, key=len, reverse=True):
        if joint and reply.startswith(joint):
            return reply.removeprefix(joint).strip()
    return _JOINT.sub("", reply).strip()


def _looks_scored(code: _Code, reply: str, styles: Sequence[_Style], rules: Rules) -> bool:
    """Whether a reply is a score, or is a typo from one."""
    bare = _without_joint(reply, styles)
    if bare.strip(_PUNCTUATION).lower() in ("", "peg", "pegs", "and"):  # these parse as no pegs
        return False
    if rules.feedback == "positional":
        if mark_run(bare, rules) >= max(rules.length - 1, 2):
            return True
        if code.text[0].lower() not in _WORD.findall(bare[:40].lower())[:3]:
            return False  # nor does it mark each letter in turn
    is_joined = bare != reply.strip() or any(not style.joint.strip() for style in styles)
    if not bare.strip(f"{_PUNCTUATION}0123456789") and not is_joined:
        return False  # bare numbers follow a code in many a sentence
    for text in (bare, bare.rstrip(".")):
        if _is_score({"guess": code.text, "feedback": text}, rules):
            return not says_won(text, rules.notation.win)
    tail = _pattern_of(reply)
    return any(
        "0" in tail and _alike(tail[: len(style.tail) + 1], style.tail)
        for style in styles
        if len(style.tail) > 3
    )


def _is_score(turn: dict[str, str | None], rules: Rules) -> bool:
    with suppress(Invalid):
        guess = read_guess(turn["guess"], rules) if rules.feedback == "positional" else None
        return bool(read_score(turn, guess, rules))
    return False


def _is_plainly_a_turn(match: _Match, rules: Rules) -> bool:
    """Whether a match is more than prose that a loose pattern happens to fit."""
    has_code = bool(_finder(rules).search(match.groups["guess"] or ""))
    needs_score = _is_of_words(rules) and len(match.groups) > 1
    return has_code and (not needs_score or _is_score(match.groups, rules))


def _is_echo(code: _Code, match: _Match) -> bool:
    """Whether a guess with no score is the one that the next match repeats with its score."""
    letters = _WORD.findall((match.groups["guess"] or "").lower())
    is_bare = not code.after.strip(" .!*`'\")]")
    return is_bare and "".join(_WORD.findall(code.text.lower())) == "".join(letters)


def _is_win(turn: TextTurn, rules: Rules) -> bool:
    with suppress(Invalid):
        if isinstance(turn, dict):
            guess = read_guess(turn["guess"], rules)
            return is_win(rules, read_score(turn, guess, rules))
    return False


def _turn(text: str, match: _Match, rest: str, rules: Rules, is_last: bool) -> TextTurn:
    """Return a match's turn, unless the pattern stops short of its guess or its score."""
    guess, scores = match.groups["guess"], [v for k, v in match.groups.items() if k != "guess"]
    is_blank = not any(score.strip() for score in scores if score)
    has_none = is_blank and (rules.feedback == "positional" or set(scores) == {None})
    if is_last and scores and has_none and guess is not None:
        reply = rest.strip(f"{_PUNCTUATION}-")
        return {"guess": guess, "feedback": reply} if reply else Unanswered(guess)
    if _is_cut_short(text, match, rest, rules):
        return Missed(_whole_line(text, match))
    return match.groups


def _is_cut_short(text: str, match: _Match, rest: str, rules: Rules) -> bool:
    """Whether a match begins or ends inside a guess or a score, or leaves part of a score."""
    edges = {edge for span in match.spans.values() for edge in span}
    written = match.spans.get("feedback") or match.spans.get("marks") or ()
    for edge in edges & {match.start, match.stop} - {0}:
        pair = text[edge - 1 : edge + 1]
        # A count may touch its unit, as in 2B, and a word may take an s.
        is_one_word = pair.isalpha() or pair.isdigit() or (edge in written and pair.isalnum())
        is_plural = edge in written and _WORD.findall(text[edge : edge + 2]) == ["s"]
        if len(pair) == 2 and pair.isascii() and is_one_word and not is_plural:
            return True
    if not (more := rest.strip(" \t\r.,;:()[]'\"")) or len(match.groups) == 1:
        return False
    if written:
        word = more.partition(" ")[0]
        goes_on = rules.feedback != "positional" or rest.startswith(word)
        return goes_on and match.stop in written and not word.isdigit() and is_tokens(word, rules)
    lacks_a_count = len(match.spans) < len(match.groups)
    first = _WORD.search(more.removeprefix("and "))
    count = to_count(first[0].rstrip(string.ascii_letters) or first[0]) if first else None
    is_counted = count is not None and 0 < count <= rules.length
    return lacks_a_count and is_counted and not _finder(rules).search(more)


def _line(code: _Code) -> str:
    before = code.before if len(code.before) < 30 else f"...{code.before[-20:]}"
    return f"{before}{code.text}{code.after}".strip()


def _whole_line(text: str, match: _Match) -> str:
    before = text[max(match.start - 20, 0) : match.start].rpartition("\n")[2]
    after = text[match.stop : match.stop + _NEAR].partition("\n")[0]
    return f"{before}{text[match.start : match.stop]}{after}".strip()
