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
from itertools import count, islice
from typing import NamedTuple

import regex

from mmpipe.game.codes import read_guess
from mmpipe.game.history import SCORE_NAMES, TURN_NAMES, Missed, Unanswered, read_score
from mmpipe.game.notation import format_score, is_remark, is_tokens, mark_run, says_won
from mmpipe.game.rules import MAX_TURNS, Rules, Score
from mmpipe.game.scoring import is_win
from mmpipe.game.verdicts import Invalid
from mmpipe.parsing.expressions import Deadline, compile_pattern
from mmpipe.parsing.values import to_count

Match = regex.Match[str]
Groups = dict[str, str | None]
#: A turn's fields as text, or what stands in for one.
TextTurn = Groups | Missed | Unanswered

_NEAR = 200  # characters either side of a code that are looked at
_WORDS_TO_A_SCORE = 4
_WORDS_TO_A_GUESS = 8  # where no matched turn shows its place
_MOST_STYLES = 200
_REMEMBERED = 1024  # lines and words, for each way of writing turns
_PUNCTUATION = " \t\r.,;:=>*`'\"()[]|\u2192"
_CLOSING = " .!*`'\")]"
_ZEROS = str.maketrans(string.digits, "0" * 10)
_WORD = re.compile(r"[^\W_]+")
_NEXT_WORD = re.compile(r"""[ ,.'"]+([^\W_]{2,20})""")
_SENTENCE_END = re.compile(r"[.!?;]\s")
_ARROW = re.compile(r"^[\]).'\"*]*\s*(?:[-=]* ?>+|[:=\u2192]|[-\u2013\u2014](?= ))?")
_BESIDE_A_MATCH = re.compile(r"\w\0|\0\0|\0[^\n\0]*?[^\s\0.,;:()\[\]'\"]")
_REGEX_SYNTAX = re.compile(r"\\.|\[[^]]*\]|\{[^}]*\}|\(\?P?<\w+>|\(\?[a-z]+")


class Transcript:
    """Reads turns from texts by `input.pattern`, leaving out the lines of `input.ignore`.

    Its methods raise TimeoutError once a record has taken `seconds`.
    """

    def __init__(self, pattern: str, ignore: str | None, seconds: float) -> None:
        self.pattern, self.seconds = compile_pattern(pattern), seconds
        self._ignore = None if ignore is None else compile_pattern(f"(?m){ignore}")
        self.names = tuple(name for name in self.pattern.groupindex if name in TURN_NAMES)
        self._scores = [name for name in self.names if name != "guess"]
        self._fields = [SCORE_NAMES.get(name) for name in self.names]
        self._is_score_first = min(self.names, key=self.pattern.groupindex.__getitem__) != "guess"
        # With no matched turn to learn from, the pattern's own words show where a guess stands.
        self._lead = _word_outline(_REGEX_SYNTAX.sub(" ", re.split(r"\(\?P?<guess>", pattern)[0]))

    def turns(self, texts: Sequence[str], rules: Rules) -> list[TextTurn]:
        """Return the turns of one record's texts, missed ones too."""
        gaps, matches, judge, deadline = self._read(texts, rules)
        turns: list[TextTurn] = []
        for at, match in enumerate(matches):
            turns += _missed_before(match, judge.codes(gaps, at, deadline))
            turns.append(self._incomplete(gaps, matches, at, rules) or self._groups(match))
        return turns + self._ending(judge.codes(gaps, len(matches), deadline), judge, turns)

    def is_plain(self, texts: Sequence[str], rules: Rules) -> bool:
        """Whether the matches are all that `turns` would return."""
        gaps, matches, judge, deadline = self._read(texts, rules)
        return not judge.codes(gaps, len(matches), deadline) and not any(
            _missed_before(match, judge.codes(gaps, at, deadline))
            or self._incomplete(gaps, matches, at, rules)
            for at, match in enumerate(matches)
        )

    def stray(self, text: str, beside: str, rules: Rules | None) -> str | None:
        """Return the first line that is a turn, in a text that lies `beside` a record's text."""
        text, deadline = self.heeded(text), Deadline(self.seconds)
        for match in self.pattern.finditer(text, timeout=deadline.left()):
            if rules is None or _is_plainly_a_turn(self._groups(match), rules):
                return _whole_line(match)
        if rules is None or not code_finder(rules).is_in(text):
            return None
        *_, judge, _ = self._read([beside], rules)
        codes = judge.codes([text], 0, deadline)
        return next((code.line for code, is_missed in codes if is_missed), None)

    def heeded(self, text: str) -> str:
        """Return a text with the lines that `ignore` touches left blank."""
        if self._ignore is None:
            return text
        text, kept, at = text.replace("\r\n", "\n"), [], 0
        while at < len(text) and (match := self._ignore.search(text, at, timeout=self.seconds)):
            start = text.rfind("\n", 0, match.start()) + 1
            stop = text.find("\n", max(match.end() - 1, match.start())) + 1 or len(text)
            kept += [text[at:start], "\n" * text.count("\n", start, stop)]
            at = stop
        return "".join([*kept, text[at:]])

    def completed(self, groups: Sequence[str | None]) -> Sequence[str | None]:
        """Return a match's groups. If only one of exact and misplaced took part, the other is 0."""
        if None not in groups or not {"exact", "misplaced"}.issubset(self._fields):
            return groups
        given = {f for f, text in zip(self._fields, groups, strict=True) if f and text is not None}
        if given not in ({"exact"}, {"misplaced"}):
            return groups
        other = self._fields.index("misplaced" if "exact" in given else "exact")
        return ["0" if at == other else text for at, text in enumerate(groups)]

    def _groups(self, match: Match) -> Groups:
        return dict(zip(self.names, self.completed([match[n] for n in self.names]), strict=True))

    def _read(
        self, texts: Sequence[str], rules: Rules
    ) -> tuple[list[str], list[Match], "_Judge", Deadline]:
        """Return the text around the matches, the matches, a judge of that text, and the time.

        The texts count as the lines of one. Matches are sought up to one too many.
        """
        gaps, matches, passed, deadline = [], list[Match](), list[str](), Deadline(self.seconds)
        styles = set()
        for text in map(self.heeded, texts):
            at, found = 0, self.pattern.finditer(text, timeout=deadline.left())
            for match in islice(found, MAX_TURNS + 1 - len(matches)):
                before = text[at : match.start()]
                gaps.append("\n".join([*passed, before]) if passed else before)
                styles.add(self._style(match, at))
                matches.append(match)
                at, passed = match.end(), []
            passed.append(text[at:])
        some_styles = frozenset(sorted(styles)[:_MOST_STYLES])
        judge = _judge(some_styles, self._lead, self._is_score_first, rules)
        return [*gaps, "\n".join(passed)], matches, judge, deadline

    def _style(self, match: Match, previous_end: int) -> "_Style":
        text, (first, last), (start, stop) = match.string, match.span(), match.span("guess")
        if start < 0:
            start = stop = first
        line_start = text.rfind("\n", max(start - _NEAR, 0), start) + 1 or max(start - _NEAR, 0)
        score = min([at for at in map(match.start, self._scores) if at >= stop], default=last)
        guess, tail = text[start:stop].strip(), text[stop:last][:_NEAR].translate(_ZEROS)
        return _style(
            text[max(line_start, previous_end) : start],
            text[first:start],
            line_start < previous_end,
            " " in guess,
            guess.istitle(),
            text[stop:score],
            tail if "0" in tail else "",
        )

    def _incomplete(
        self, gaps: Sequence[str], matches: Sequence[Match], at: int, rules: Rules
    ) -> TextTurn | None:
        """Return what stands in for a match that lacks a score, or stops short of its turn."""
        match, rest = matches[at], gaps[at + 1][:_NEAR].partition("\n")[0]
        if at == len(matches) - 1 and self._scores and (guess := match["guess"]) is not None:
            given = [name for name in self._scores if match[name] is not None]
            has_pegs = "feedback" in given and rules.feedback != "positional"  # blank is no pegs
            if not has_pegs and not any(match[name].strip() for name in given):
                reply = rest.strip(f"{_PUNCTUATION}-")
                return {"guess": guess, "feedback": reply} if reply else Unanswered(guess)
        if _cuts_a_word(match) or (rest and self._leaves_a_score(match, rest, rules)):
            return Missed(_whole_line(match))
        return None

    def _leaves_a_score(self, match: Match, rest: str, rules: Rules) -> bool:
        """Whether the rest of a match's line begins with more of its score."""
        if not (more := rest.strip(" \t\r.,;:()[]'\"")) or not self._scores:
            return False
        if span := _span_of_tokens(match):
            word = more.partition(" ")[0]
            may_be_apart = rules.feedback != "positional"
            goes_on = match.end() in span and (may_be_apart or rest.startswith(word))
            return goes_on and not word.isdigit() and is_tokens(word, rules)
        if all(match[name] is not None for name in self.names):
            return False
        first = _WORD.search(more.removeprefix("and "))
        count = to_count(first[0].rstrip(string.ascii_letters) or first[0]) if first else None
        return 0 < (count or 0) <= rules.length and not code_finder(rules).is_in(more)

    def _ending(
        self, codes: Sequence["_Judged"], judge: "_Judge", turns: Sequence[TextTurn]
    ) -> list[TextTurn]:
        """Return the turns after the last match. The last of them may lack a score."""
        if not codes:
            return []
        (last, is_missed), rules = codes[-1], judge.rules
        earlier: list[TextTurn] = [Missed(code.line) for code, missed in codes[:-1] if missed]
        reply = judge.without_joint(last.after) or judge.without_joint(last.next_line)
        announces_win = says_won(reply, rules.notation.win)
        is_words = is_remark(reply, rules) and not judge.looks_scored(last, reply)
        # Where no pegs are written as nothing, an arrow to nothing may be that score.
        may_be_zero = "feedback" in self.names and not format_score(rules, (0,) * rules.score_width)
        is_silent = not reply and not (may_be_zero and last.after.strip(_CLOSING))
        lacks_score = (is_silent or is_words or announces_win) and not last.may_follow_score
        if is_missed and not (last.is_legal and self._scores and lacks_score):
            return [*earlier, Missed(last.line)]
        score_before = _score(turns[-1], rules) if turns and not reply else None
        if score_before and is_win(rules, score_before):
            return earlier  # the secret, repeated after the win
        if reply and (is_missed or announces_win):
            return [*earlier, {"guess": last.text, "feedback": reply}]
        return [*earlier, Unanswered(last.text)]


def may_hide_a_turn(passed_over: str, rules: Rules) -> bool:
    """Whether `turns` could find more than the matches, given a text with NUL for each match."""
    return bool(_BESIDE_A_MATCH.search(passed_over)) or code_finder(rules).is_in(passed_over)


class _Style(NamedTuple):
    """How a matched turn is written."""

    lead: str  # the words before the guess, as `_word_outline` gives them
    is_inline: bool  # it does not begin its line
    is_spaced: bool  # the guess has spaces between its symbols
    is_capitalised: bool
    joint: str  # what is between the guess and its score
    tail: str  # all that follows the guess, with 0 for each number; empty if it has no number


@lru_cache(maxsize=1024)
def _style(
    before: str, matched: str, is_second: bool, spaced: bool, title: bool, joint: str, tail: str
) -> _Style:
    """Return a turn's style. Of the text `before` its guess, the pattern `matched` some."""
    # If the pattern has words of its own before the guess, then prose may come before those.
    lead = _word_outline(_last_sentence(before) if _WORD.search(matched) else before)
    return _Style(
        lead, is_second or lead != _word_outline(before), spaced, title, joint, _text_outline(tail)
    )


class _Mention(NamedTuple):
    """A code in passed-over text, or what is one typo from a code."""

    text: str
    is_legal: bool
    is_placed: bool  # it stands where the matched turns hold their guess
    before: str  # its line, from the start or from the match before it
    after: str  # the rest of its line, up to any match
    next_line: str
    shares_line: bool  # with a match
    may_follow_score: bool  # the pattern has the score first, and something stands there

    @property
    def line(self) -> str:
        before = self.before if len(self.before) < 30 else f"...{self.before[-20:]}"
        return f"{before}{self.text}{self.after}".strip()


#: A code, and whether it is a missed turn. If not, it is written as a last guess would be.
_Judged = tuple[_Mention, bool]


class _Judge:
    """Tells missed turns from prose, by how the matched turns are written."""

    def __init__(
        self, styles: frozenset[_Style], pattern_lead: str, is_score_first: bool, rules: Rules
    ) -> None:
        self.rules, self._styles, self._finder = rules, styles, code_finder(rules)
        self._is_score_first = is_score_first
        self._leads = {self._without_score(style.lead) for style in styles} or {pattern_lead}
        self._is_inline = any(style.is_inline for style in styles)
        self._joints = sorted({style.joint.strip() for style in styles}, key=len, reverse=True)
        self._joint_words = set(_WORD.findall(" ".join(self._joints)))
        most = max(map(len, map(str.split, self._leads)))
        if is_score_first:
            most += 2 * rules.length
        # How many of a line's words may be a guess. A typo may split a word of the lead.
        self._reach = most + (1 + bool(most) if styles else _WORDS_TO_A_GUESS)
        self._in_short_line = lru_cache(maxsize=_REMEMBERED)(self._in_line)  # prompts recur
        self._may_begin_score = lru_cache(maxsize=_REMEMBERED)(self._is_score_word)

    def codes(self, gaps: Sequence[str], at: int, deadline: Deadline) -> list[_Judged]:
        """Return the missed turns and possible last guesses in one of the gaps around matches."""
        lines, found, below = gaps[at].split("\n"), list[_Judged](), ""
        shared = [0] if at else []  # the numbers of the lines that a match is on too
        if at < len(gaps) - 1:
            shared.append(len(lines) - 1)
        for number in reversed(range(len(lines))):
            if not (line := lines[number]).strip():
                continue
            if len(line) < _NEAR:
                found += self._in_short_line(line, below, number in shared)
            else:
                found += self._in_line(line, below, number in shared, deadline)
            below = line[:_NEAR].strip()
            if number % _REMEMBERED == _REMEMBERED - 1:
                deadline.left()
        return found[::-1]

    def _in_line(
        self, line: str, below: str, shares_line: bool, deadline: Deadline | None = None
    ) -> list[_Judged]:
        """Judge the codes that stand in a guess's place or that a score may follow, last first."""
        likely, judged = self._finder.likely(line), []
        scored = {start for start, stop in likely if self._may_be_scored(line, stop)}
        places = set(self._places(line))
        for start in sorted(scored | places):
            is_placed = start in places
            if deadline:
                deadline.left()
            for stop, is_legal in self._finder.at(line, start):
                is_sure, is_likely = is_legal and is_placed, is_legal or is_placed
                if is_sure or (is_likely and self._may_be_scored(line, stop)):
                    before, after = line[max(start - _NEAR, 0) : start], line[stop : stop + _NEAR]
                    may_follow_score = self._is_score_first and bool(before.strip())
                    around = before, after.rstrip(), below, shares_line, may_follow_score
                    code = _Mention(line[start:stop], is_legal, is_placed, *around)
                    if (is_missed := self._is_turn(code)) or self._may_end(code):
                        judged.append((code, is_missed))
        return judged[::-1]

    def _places(self, line: str) -> Iterator[int]:
        """Yield the offsets in a line that have before them what the matched guesses have."""
        ends = _SENTENCE_END.finditer(line) if self._is_inline else ()
        for start in (0, *(end.end() for end in ends)):
            for word in islice(self._finder.word.finditer(line, start, start + _NEAR), self._reach):
                lead = self._without_score(_word_outline(line[start : word.start()]))
                lead = lead if self._styles else lead.strip("0 ")
                if lead in self._leads or any(_are_alike(lead, known) for known in self._leads):
                    yield word.start()

    def _without_score(self, lead: str) -> str:
        """Return the words before a guess, less those of a score if the pattern has it there."""
        if not self._is_score_first:
            return lead
        return " ".join(word for word in lead.split() if not is_tokens(word, self.rules))

    def _may_be_scored(self, line: str, stop: int) -> bool:
        """Rule out, at little cost, the codes that are in a list, or are words in a sentence."""
        follows = _NEXT_WORD.match(line, stop)
        return not follows or self._may_begin_score(follows[1])

    def _is_score_word(self, word: str) -> bool:
        is_prose = self._finder.is_of_words or (len(word) > 2 and self._finder.is_code(word))
        is_count = to_count(word) in range(self.rules.length + 1)
        return not is_prose or is_count or word in self._joint_words or is_tokens(word, self.rules)

    def _is_turn(self, code: _Mention) -> bool:
        reply, is_of_words = self._reply(code), self._finder.is_of_words
        is_beside = reply == code.after
        if not code.is_placed:
            has_arrow = not is_of_words and self._has_joint(code) and ">" in reply[:4]
            return code.is_legal and is_beside and (has_arrow or self.looks_scored(code, reply))
        if code.may_follow_score and mark_run(code.before, self.rules) >= self.rules.length - 1:
            return True
        if is_of_words and not is_beside and not self._is_spaced_alike(code):
            return False  # a heading, above a guess whose letters happen to be marks
        if not code.is_legal:
            return self.looks_scored(code, reply)
        is_title = self._is_capitalised(code)
        if not is_of_words and (self._has_joint(code) or not (code.shares_line or is_title)):
            return True
        # The score may come some words later, as in "slate gets --G--".
        words, most = reply.split(), 1 if is_title else _WORDS_TO_A_SCORE
        later = (" ".join(words[at:]) for at in range(1, most + 1))
        return any(self.looks_scored(code, each) for each in (reply, *later))

    def _may_end(self, code: _Mention) -> bool:
        """Whether a code is written as a last guess: in place, and alone or before the joint."""
        if not code.is_legal or self._is_capitalised(code) or not self._is_spaced_alike(code):
            return False
        is_alone = not _WORD.search(code.after) and not code.after.endswith((")", ":"))
        return (is_alone or self._has_joint(code)) and code.is_placed

    def _is_capitalised(self, code: _Mention) -> bool:
        """Whether a code is written as the first word of a sentence is, and no matched guess is."""
        is_word = code.text.isalpha() and code.text.istitle() and len(code.text) > 1
        return is_word and not any(style.is_capitalised for style in self._styles)

    def _is_spaced_alike(self, code: _Mention) -> bool:
        if not self._styles:
            return not code.text.istitle()
        return any(style.is_spaced == (" " in code.text) for style in self._styles)

    def _has_joint(self, code: _Mention) -> bool:
        return (code.after or code.next_line).strip().startswith(tuple(filter(None, self._joints)))

    def _reply(self, code: _Mention) -> str:
        """Return the text in which a code's score would be."""
        is_below = ["\n" in style.joint for style in self._styles]
        if not code.after.strip(_PUNCTUATION):
            return code.next_line if any(is_below) or not is_below else code.after
        return "" if is_below and all(is_below) else code.after

    def without_joint(self, reply: str) -> str:
        """Return a reply without the arrow or the words that lead to a score."""
        reply = reply.strip()
        for joint in self._joints:
            if joint and reply.startswith(joint):
                return reply.removeprefix(joint).strip()
        return _ARROW.sub("", reply).strip()

    def looks_scored(self, code: _Mention, reply: str) -> bool:
        """Whether a reply is a score, or is a typo from one."""
        bare, rules = self.without_joint(reply), self.rules
        if bare.strip(_PUNCTUATION).lower() in ("", "peg", "pegs", "and"):  # these parse as no pegs
            return False
        if rules.feedback == "positional":
            if mark_run(bare, rules) >= max(rules.length - 1, 2):
                return True
            if code.text[0].lower() not in _WORD.findall(bare[:40].lower())[:3]:
                return False  # nor does it mark each letter in turn
        is_joined = bare != reply.strip() or "" in self._joints
        if not bare.strip(_PUNCTUATION + string.digits) and not is_joined:
            return False  # bare numbers follow a code in many a sentence
        for text in (bare, bare.rstrip(".")):
            if _score({"guess": code.text, "feedback": text}, rules):
                return not says_won(text, rules.notation.win)
        tail = _text_outline(reply)
        tails = (style.tail for style in self._styles if len(style.tail) > 3)
        return "0" in tail and any(_are_alike(tail[: len(known) + 1], known) for known in tails)


_judge = lru_cache(maxsize=64)(_Judge)


def _missed_before(match: Match, codes: Sequence[_Judged]) -> list[Missed]:
    """Return the missed turns, but not a bare guess that the match repeats with its score."""

    def is_echo(code: _Mention) -> bool:
        one, other = ("".join(_WORD.findall(t.lower())) for t in (code.text, match["guess"] or ""))
        return one == other and not code.after.strip(_CLOSING) and not code.may_follow_score

    return [Missed(code.line) for code, is_missed in codes if is_missed and not is_echo(code)]


def _cuts_a_word(match: Match) -> bool:
    """Whether a match begins or ends inside a guess or a score."""
    text = match.string
    for edge in match.span():
        pair = text[edge - 1 : edge + 1]
        if len(pair) < 2 or not pair.isalnum() or not pair.isascii():
            continue
        # A count may touch its unit, as in 2B, and a word may take an s.
        if edge in _span_of_tokens(match):
            is_cut = _WORD.findall(text[edge : edge + 2]) != ["s"]
        else:
            is_group_edge = any(edge in match.span(name) for name in match.re.groupindex)
            is_cut = is_group_edge and (pair.isalpha() or pair.isdigit())
        if is_cut:
            return True
    return False


def _span_of_tokens(match: Match) -> tuple[int, ...]:
    """Return the span of a score that is matched whole, and not count by count, if there is one."""
    names = (name for name in ("feedback", "marks") if name in match.re.groupindex)
    return next((match.span(name) for name in names if match[name] is not None), ())


def _score(turn: TextTurn, rules: Rules) -> Score | None:
    with suppress(Invalid):
        if isinstance(turn, dict):
            guess = read_guess(turn["guess"], rules) if rules.feedback == "positional" else None
            return read_score(turn, guess, rules)
    return None


def _is_plainly_a_turn(groups: Groups, rules: Rules) -> bool:
    """Whether a match is more than prose that a loose pattern happens to fit."""
    finder = code_finder(rules)
    needs_score = finder.is_of_words and len(groups) > 1
    return finder.is_in(groups["guess"] or "") and bool(not needs_score or _score(groups, rules))


def _whole_line(match: Match) -> str:
    text, (start, stop) = match.string, match.span()
    before = text[max(start - 20, 0) : start].rpartition("\n")[2]
    return (before + match[0] + text[stop : stop + _NEAR].partition("\n")[0]).strip()


def _last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text)[-1]


@lru_cache(maxsize=_REMEMBERED)
def _word_outline(text: str) -> str:
    """Return a text's words, with 0 for each number."""
    return " ".join(_WORD.findall(re.sub("[0-9]+", "0", text.lower())))


def _text_outline(text: str) -> str:
    """Return a text without its spaces, with 0 for each number."""
    return re.sub("[0-9]+", "0", "".join(text.lower().split()))


@lru_cache(maxsize=4096)
def _are_alike(one: str, other: str) -> bool:
    """Whether two texts differ by no more than a typo or so."""
    if one == other or abs(len(one) - len(other)) > 3:
        return one == other
    return SequenceMatcher(None, one, other).ratio() >= 0.8


# Finding the codes that a text mentions, in a time that is in step with its length

_LETTERS_FOR_WORDS = 20  # with this many letters in the alphabet, prose is full of codes
_GAP = re.compile(r"""[ ,;|/'".-]{1,4}""")  # what may stand between a code's symbols
_LETTER = r"[^\W_]"
_ONE_SYMBOL = (1, 0)


class CodeFinder:
    """Finds the codes of one game, and what is one typo from a code."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        letters = 0 if rules.separator else sum(map(str.isalpha, rules.alphabet))
        self.is_of_words = letters >= _LETTERS_FOR_WORDS
        names = sorted(rules.numbers, key=len, reverse=True)
        # Symbols such as "+" and "light blue" are no ordinary words.
        odd = "".join(f"{re.escape(name)}|" for name in names if not name.isalnum())
        word = f"{odd}{_LETTER}+" if rules.separator or not odd else f"(?:{odd}{_LETTER})+"
        self.word = re.compile(word, re.IGNORECASE if odd else 0)
        # Any character beyond ASCII may be another form of a symbol.
        short = rf"[{re.escape(''.join(name for name in names if len(name) == 1))}\x80-\U0010ffff]"
        long = "|".join({re.escape(name.lower()): None for name in names if len(name) > 1})
        symbol = f"(?:{f'(?i:{long})|' if long else ''}{short})(?!{_LETTER})"
        whole = f"{short}{{{rules.length}}}{f'(?!{_LETTER})' if self.is_of_words else ''}"
        spaced = f"{symbol}(?:{_GAP.pattern}{symbol}){{{min(rules.length - 1, 1)},}}+"
        self._likely = re.compile(f"(?<!{_LETTER})(?:({spaced})|{whole})")
        self._size = lru_cache(maxsize=1 << 14)(self._symbols_and_strays)

    def is_in(self, text: str) -> bool:
        """Whether a text holds a code, or what is one typo from a code."""
        return any(any(self.at(text, word.start())) for word in self.word.finditer(text))

    def is_code(self, word: str) -> bool:
        """Whether one word is a whole code."""
        return self._size(word) == (self._rules.length, 0)

    def likely(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the spans that may be codes without a typo, far sooner than `at` could tell.

        >>> list(CodeFinder(Rules(4, tuple("ABCDEF"))).likely("Try CAFE, CQFE or a C A F E"))
        [(4, 8), (18, 25), (20, 27)]
        """
        length = self._rules.length
        for match in self._likely.finditer(text):
            if not match[1]:
                yield match.span()
            elif len(words := list(self.word.finditer(text, *match.span()))) >= length:
                for first in dict.fromkeys((0, len(words) - length)):
                    yield words[first].start(), words[first + length - 1].end()

    def at(self, text: str, start: int) -> Iterator[tuple[int, bool]]:
        """Yield the end of each code or near miss that begins at a word, and whether it is a code.

        A code is one word, or a word for each symbol. A typo may split a word, or join two.

        >>> list(CodeFinder(Rules(4, tuple("ABCDEF"))).at("Try CQFE now", 4))
        [(8, False)]
        """
        length, most_strays = self._rules.length, 2 if self._rules.separator else 1
        words, gaps, symbols, strays = self.word.finditer(text, start), set[str](), 0, 0
        word = next(words, None)
        for taken in count(1):
            if word is None or (size := self._size(word[0])) is None:
                if word and taken == 1:  # its score touches it
                    yield start + length, True
                return
            symbols, strays = symbols + size[0], strays + size[1]
            if strays > most_strays or symbols + strays > length + 1:
                return
            stop, word = word.end(), next(words, None)
            gap = text[stop : word.start()] if word else "\n"
            if symbols >= length - 1 and not 2 < taken < length - 1:
                goes_on = taken > 2 and gap in gaps and word and self._size(word[0]) == _ONE_SYMBOL
                is_even = taken == length and len(gaps) == 1 and "." not in "".join(gaps)
                is_whole = taken == 1 or (is_even and not goes_on)
                is_legal = is_whole and (symbols, strays) == (length, 0)
                if is_legal or length > 2:  # a typo leaves little of a short code
                    yield stop, is_legal
            if gap and not _GAP.fullmatch(gap):
                return
            gaps.add(gap)

    def _symbols_and_strays(self, word: str) -> tuple[int, int] | None:
        """Count a word's symbols and what else it has, or return None if a score touches a code."""
        rules, find = self._rules, self._rules.spellings.find
        if find(word) is not None:
            return _ONE_SYMBOL
        if rules.separator:
            return 0, 1
        are_symbols = [find(letter) is not None for letter in word[: rules.length + 2]]
        rest = word[rules.length :]
        may_touch = rest and not self.is_of_words and all(are_symbols[: rules.length])
        if may_touch and (is_tokens(rest, rules) or is_tokens(rest[1:], rules)):
            return None
        return are_symbols.count(True), are_symbols.count(False)


code_finder = lru_cache(maxsize=64)(CodeFinder)
