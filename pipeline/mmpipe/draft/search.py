"""Search a sample of the data for the reading that covers the most, and make it a config.

`sample` lists the ways in which the files may hold records. `histories` and `patterns` list the
places in which those may keep turns. `scores` and `readings` say what each place means, and `rules`
what game it is. The real reader then has the last word.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby

from mmpipe.config.run import Config, VerifySpec, split_of
from mmpipe.draft import words
from mmpipe.draft.fields import HALF, MOST, NEARLY_ALL, SOME, Field, is_most, spread
from mmpipe.draft.histories import History, constants, histories
from mmpipe.draft.patterns import codes_in, histories_in, with_text_members
from mmpipe.draft.readings import Reading, read_turns
from mmpipe.draft.rules import settle_rules
from mmpipe.draft.sample import (
    FILES,
    GLANCE,
    ROWS,
    Refusal,
    Sample,
    Setting,
    Settings,
    read_heads,
    samples,
)
from mmpipe.draft.texts import Text, texts_of
from mmpipe.draft.writing import Draft, applied, shape
from mmpipe.errors import ConfigError
from mmpipe.game.record import Record
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.values import counted, shown
from mmpipe.read.batch import Unreadable
from mmpipe.read.files import first_rows, read_frame
from mmpipe.read.wordlist import load_spec
from mmpipe.results.verify import preview
from mmpipe.storage.inputs import InputFile
from mmpipe.validate.mapping import Mapper

_UNMAPPED = (ErrorCode.MISSING_FIELD, ErrorCode.BAD_HISTORY, ErrorCode.BAD_FEEDBACK)
_TYPOS = (ErrorCode.BAD_GUESS, ErrorCode.BAD_SECRET, ErrorCode.BAD_FEEDBACK, ErrorCode.SCORE_RANGE)

# Shares of the records. If more are invalid, the draft is blamed and not the data.
_MOST_INVALID = SOME
_MOST_MISSHAPEN = 0.06  # for other causes than typos
_MOST_ALIKE = 0.02  # for the same unreadable score, which may be a token that was not learnt

_AGREEMENT = 0.95  # of the records, in which the reader must find the turns that the search found
_UNANSWERED = 0.2  # of the games; if so many end on a guess with no reply, that is the format
_MOST_MESSAGES = 150  # a longer list holds records
_MOST_TRIED = 4  # readings that are put to the real reader
_SMALL_FILE = 4 << 20  # bytes
_MOST_GROUPS, _LONGEST_GROUP, _MOST_GROUPED = 50, 100, 3  # values, characters, fields
_MOST_NAMED = 5  # in a message

Understood = Sequence[Record | Invalid]


def obstacles(config: Config, files: Sequence[InputFile]) -> list[Exception]:
    """Return what keeps the first records from being read as they are, if a draft may cure it.

    There is nothing if any has a turn that is read, or if their faults are their own.
    """
    try:
        spec = load_spec(config)
    except ConfigError as error:  # the rules are only a part
        return [error]
    # A glance at stored rows settles most files, and spares turn rows a pass over all their ids.
    with suppress(Unreadable, ConfigError), files[0].open() as content:
        mapper = Mapper(spec, files[0].name)
        rows = first_rows(content, files[0].name, spec.input, GLANCE)
        batches = read_frame(rows, mapper.projection, GLANCE)
        if any(map(_has_turns, chain.from_iterable(map(mapper.understand, batches)))):
            return []
    found: list[Exception] = []
    for file in spread(files, FILES):
        try:
            records = _first_records(file, spec, ROWS)
        except (Unreadable, ConfigError) as error:
            found.append(error)
            continue
        if any(map(_has_turns, records)):
            return []
        found += _faults(records)
    return found if is_most(map(_may_be_cured, found), HALF) else []


def draft_config(config: Config, files: Sequence[InputFile]) -> Draft:
    """Return the settings that these files need besides `config`. Raises Refusal or Unreadable."""
    heads = read_heads(files, config.input)
    sample, readings = _search(samples(heads, config.input), config)
    try:
        if sample.doubt:
            raise Refusal(sample.doubt)
        settings = _best_settings(readings, sample, config) | _labels(sample, readings[0], files)
        first = next(file for file in files if file.name == sample.records[0]["_source"])
        _confirm(applied(settings, config), first)
    except Refusal as missing:
        raise _refusal(sample, _recognised(readings[0]), str(missing)) from None
    return Draft(settings, config, len(sample.records), len(heads))


def _may_be_cured(obstacle: Exception) -> bool:
    if not isinstance(obstacle, Invalid):
        return True
    return obstacle.code in _UNMAPPED or obstacle.message.startswith("no rules")


def _first_records(file: InputFile, spec: VerifySpec, count: int) -> Understood:
    with file.open() as content:
        return [record for _, record in preview(content, file.name, spec, count)]


def _has_turns(record: Record | Invalid) -> bool:
    return isinstance(record, Record) and bool(record.history)


def _faults(records: Understood) -> list[Invalid]:
    return [record for record in records if isinstance(record, Invalid)]


def _refusal(sample: Sample, recognised: str, missing: str) -> Refusal:
    return Refusal(
        "cannot draft a config",
        f"A record:   {shape(sample.games[0][0])}",
        f"Recognised: {recognised}",
        f"Missing:    {missing}.",
    )


def _recognised(reading: Reading) -> str:
    turns, place = counted(reading.turns, "turn"), shown(reading.history.place.expression)
    secret = f"the secret in {shown(reading.secret.expression)}" if reading.secret else "no secret"
    return f"{turns} in {place}, and {secret}"


# Finding the turns


def _search(candidates: Iterable[Sample], config: Config) -> tuple[Sample, list[Reading]]:
    """Return the first sample whose turns cover about the most, and its readings."""
    first, found = None, []
    for sample in candidates:
        first = first or sample
        places = _Places(sample, config)
        if readings := _ranked(places.readings()):
            readings[0] = places.doubted_if_a_turn_is_beside(readings[0])
            found.append((sample, readings))
            if len(sample.records) > GLANCE:  # a few may be documents that hold the records
                break
    if first is None:
        raise Refusal("cannot draft a config: the input has no record that is an object or a row")
    if not found:
        raise _no_turns(first)
    covers = [len(readings[0].covered) for _, readings in found]
    return next(
        each for each, n in zip(found, covers, strict=True) if n >= NEARLY_ALL * max(covers)
    )


def _no_turns(sample: Sample) -> Refusal:
    fields = [field for field in sample.fields if is_most(field.codes) and field.name != "_source"]
    names = ", ".join(shown(field.name) for field in fields[:_MOST_NAMED])
    recognised = f"what may be codes in {names}" if names else "nothing"
    advice = "Set input.fields.history and, for turns in text, input.pattern"
    return _refusal(
        sample, recognised, f"turns, in which each guess has a score that fits. {advice}"
    )


@dataclass(frozen=True)
class _Places:
    """The fields in which a sample may keep its turns and its secrets."""

    sample: Sample
    config: Config

    def readings(self) -> list[Reading]:
        """Return the readings of each place that holds turns: as data, or failing that as text."""
        rules = self.config.rules
        lists = [with_text_members(each, rules) for each in histories(self._fields)]
        as_data = [_doubted_if_twinned(each, lists) for each in self._read(lists)]
        if any(is_most(each.games, HALF) for each in as_data):
            return as_data
        in_texts = (each for text in self._texts for each in histories_in(text, rules))
        as_text = self._read(in_texts)
        if "input.turn_rows" in self.sample.settings:  # each row may retell the turns before it
            as_text = [each for each in as_text if len(each.covered) >= MOST * each.turns]
        return as_data + as_text

    def doubted_if_a_turn_is_beside(self, reading: Reading) -> Reading:
        """Doubt a reading if records also have a turn in fields of their own, which it lacks."""
        if self.config.input.fields.history:
            return reading
        members = [field for field in self.sample.fields if field is not reading.secret]
        own = read_turns(
            History(reading.history.place, [1] * len(reading.games), members, lambda _: []),
            lambda: [reading.secret] if reading.secret else [],
            self.config.rules,
            trusts_words=True,
            needs_secret=False,
        )
        if own is None or own.scoring.feedback != reading.scoring.feedback:
            return reading
        # Guesses alone are compared, as a turn's column may have been paired with another's score.
        pairs = zip(own.games, reading.games, strict=True)
        is_unread = is_most((dict(turns).keys() - dict(game) for turns, game in pairs), SOME)
        if not is_unread or not (own.secret or own.scoring.by_words):
            return reading
        advice = "If each row is a turn, set input.turn_rows; or else input.fields.history"
        return replace(reading, doubt=f"a place for the turn in {shown(own.guess.name)}. {advice}")

    def _read(self, found: Iterable[History]) -> list[Reading]:
        readings: list[Reading] = []
        is_certain = self.sample.is_certain
        for history in found:
            has_secret = any(each.secret for each in readings)
            reading = read_turns(
                history, lambda: self._secrets, self.config.rules, is_certain, has_secret
            )
            if reading and (is_certain or _is_well_divided(reading)):
                readings.append(reading)
        return readings

    @cached_property
    def _fields(self) -> list[Field]:
        given = self.config.input.fields.history
        if given:
            fields = [self.sample.find(given)]
        else:  # to read a list's only item would lose the second, where a later record has one
            fields = _without_copies([f for f in self.sample.fields if "[0]" not in f.expression])
        return list(filter(_may_hold_turns, _under("history", fields)))

    @cached_property
    def _texts(self) -> list[Text]:
        return [text for field in self._fields for text in texts_of(field)]

    @cached_property
    def _secrets(self) -> list[Field]:
        """The fields that may be the secret. If none is named so, codes in texts are added."""
        if given := self.config.input.fields.secret:
            return [self.sample.find(given, "secret")]
        found = [*self.sample.fields, *chain.from_iterable(map(constants, self._fields))]
        named = (field for field in found if words.names_the_secret(field.name))
        if not any(is_most(field.codes, HALF) for field in named):
            for text in self._texts:
                found += codes_in(text.field) if text.may_tell_the_secret else ()
        return _under("secret", found)


def _without_copies(fields: list[Field]) -> list[Field]:
    kept: list[Field] = []
    for field in fields:
        if all(field.values != earlier.values for earlier in kept):
            kept.append(field)
    return kept


def _under(name: str, fields: list[Field]) -> list[Field]:
    """Return the fields that lie in a record's own field of this name, or all if it has none.

    To read another would pass over the faults of that one.
    """
    own = [field for field in fields if re.search(rf"(?i)(^|[(\[]){name}\b", field.expression)]
    return own if any(any(field.present) for field in own) else fields


def _may_hold_turns(field: Field) -> bool:
    are_long = (isinstance(value, list) and len(value) > _MOST_MESSAGES for value in field.present)
    return not field.expression.startswith("_") and not is_most(are_long)


def _is_well_divided(reading: Reading) -> bool:
    """Whether most records have turns, and they are not a turn each."""
    return is_most(reading.games) and is_most((len(game) > 1 for game in reading.games), SOME)


def _doubted_if_twinned(reading: Reading, others: list[History]) -> Reading:
    """Doubt a reading if another list has the same form and other guesses, which may not fit."""
    form = {member.expression for member in reading.chosen.values()}
    for other in others:
        members = {member.expression: member for member in other.members}
        is_another = other.place is not reading.history.place
        if is_another and form <= members.keys() and other.place.name not in words.EXAMPLE:
            codes = members[reading.guess.expression].codes
            if is_most(codes) and not set(codes) <= set(reading.guess.codes):
                return _doubted_for(reading, other)
    return reading


def _doubted_for(reading: Reading, other: History) -> Reading:
    both = " or ".join(shown(each.place.expression) for each in (reading.history, other))
    return replace(reading, doubt=f"which turns to read, {both}. Set input.fields.history")


def _ranked(readings: list[Reading]) -> list[Reading]:
    """Return the readings of the place that covers the most, best first.

    The first such place is taken, as a copy that covers a little more only lacks its faults.
    """
    if not readings:
        return []
    by_place = groupby(readings, lambda reading: reading.history.place)
    places = [_by_merit(list(each)) for _, each in by_place]
    most = max(len(each[0].covered) for each in places)
    full = (each for each in places if len(each[0].covered) >= NEARLY_ALL * most)
    ranked = max(full, key=lambda each: each[0].scoring.detail)
    for other, *_ in places:
        if _is_a_second_history(other, ranked[0], most):
            return [_doubted_for(ranked[0], other.history)]
    return ranked


def _is_a_second_history(other: Reading, best: Reading, most: int) -> bool:
    """Whether a reading has many turns that the best lacks, and is no stray match in a text."""
    own, known = (
        {(at, turn) for at, game in enumerate(each.games) for turn in game}
        for each in (other, best)
    )
    is_apart = len(own - known) > max(HALF * len(own), SOME * most)
    is_as_detailed = other.scoring.detail == best.scoring.detail
    return is_apart and is_as_detailed and (not other.history.is_text or other.fit > HALF)


def _by_merit(readings: list[Reading]) -> list[Reading]:
    """Rank the readings of one place. A loose pattern finds more, but what it adds does not fit.

    A strict one hides nothing: the reader reports the turns that a pattern passes over.
    """
    most = max(len(each.covered) for each in readings)
    full = [each for each in readings if len(each.covered) >= HALF * most]
    detail = max(each.scoring.detail for each in full)
    detailed = (each for each in full if each.scoring.detail == detail)
    return sorted(detailed, key=lambda each: each.merit, reverse=True)


# Putting a reading to the real reader


def _best_settings(readings: list[Reading], sample: Sample, config: Config) -> Settings:
    """Return the settings of the first reading that the real reader bears out. Raises Refusal."""
    refusals: list[Refusal] = []
    for reading in readings[:_MOST_TRIED]:
        if reading.doubt:
            raise refusals[0] if refusals else Refusal(reading.doubt)
        rules = settle_rules(reading, sample, config.rules)
        try:
            return _Trial(reading, sample, config).settings(rules)
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]


@dataclass(frozen=True)
class _Trial:
    """Tries the settings for a reading on the sample."""

    reading: Reading
    sample: Sample
    config: Config

    def settings(self, rules: Settings) -> Settings:
        """Return the shortest settings that read what the reading found. Raises Refusal."""
        *shorter, history = self.reading.history.settings(self.reading.chosen)
        settings = self.sample.settings | history | rules | self._secret()
        if self.reading.history.is_text:
            settings = self._allowing_no_turns(settings)
        records = self._read(settings)
        _check_faults(records)
        self._check_turns(records)
        if shorter:
            self._check_for_two_scores(settings | shorter[0])
        settings = self._shortest(settings, shorter, _contents(records))
        expression, why = settings["input.fields.history"]
        settings["input.fields.history"] = Setting(expression, self._evidence(why, settings))
        defaults = {f"input.fields.{name}": name for name in ("id", "history", "secret")}
        return {key: each for key, each in settings.items() if defaults.get(key) != each.value}

    def _read(self, settings: Settings) -> Understood:
        """Return the sample's records as the record model reads them."""
        try:
            mapper = Mapper(load_spec(applied(settings, self.config)))
        except ConfigError as error:
            raise Refusal(f"settings that can be used: {error}") from None
        return [mapper.read(record)[0] for record in self.sample.records]

    def _secret(self) -> Settings:
        secret = self.reading.secret
        if secret is None:
            return {}
        if self.sample.settings.get("input.fields.id") == Setting(secret.expression):
            raise Refusal("the id of each row's game, as games may share a secret")
        return {"input.fields.secret": Setting(secret.expression, self.reading.evidence)}

    def _allowing_no_turns(self, settings: Settings) -> Settings:
        """Add `empty_ok` if the only games with no turn are those whose one guess has no reply."""
        records = self._read(settings)
        if not is_most(map(_ends_unanswered, records), _UNANSWERED):
            return settings
        why = "games end with a guess that has no reply, so a game of one guess has no turn"
        lenient = settings | {"input.empty_ok": Setting(True, why)}
        records = self._read(lenient) if _faults(records) else records
        empty = [each for each in records if isinstance(each, Record) and not each.history]
        return lenient if all(map(_ends_unanswered, empty)) else settings

    def _check_turns(self, records: Understood) -> None:
        agree = (
            [told for _, told in record.history][: len(game)] == [told for _, told in game]
            for record, game in zip(records, self.reading.games, strict=True)
            if isinstance(record, Record)
        )
        if not is_most(agree, _AGREEMENT):
            raise Refusal("settings under which the reader finds those same turns")

    def _check_for_two_scores(self, unmapped: Settings) -> None:
        """Refuse if turns as they are have two scores that disagree. A mapping would hide that."""
        for fault in _faults(self._read(unmapped)):
            if " disagrees with " in fault.message:
                raise Refusal(f"which of a turn's two scores to read: {fault.message}")

    def _shortest(self, settings: Settings, shorter: list[Settings], found: object) -> Settings:
        """Take the first shorter history that finds the same, and drop what changes nothing."""
        for history in shorter:
            if _contents(self._read(settings | history)) == found:
                settings = settings | history
                break
        for key in ("rules.notation", "input.ignore"):
            without = {name: each for name, each in settings.items() if name != key}
            if key in settings and _contents(self._read(without)) == found:
                settings = without
        return settings

    def _evidence(self, why: str, settings: Settings) -> str:
        """Add to the reason for a history what gives its scores their meaning."""
        scoring = self.reading.scoring
        if "rules.notation" in settings:  # which has a reason of its own
            reason = ""
        elif not scoring.by_words:
            reason = self.reading.argument
        elif "feedback" not in scoring.members and all(m.name for m in scoring.members.values()):
            reason = f"the names say that {scoring.describe()}"
        else:
            reason = ""
        if not why and not reason and not self.reading.history.is_text:
            reason = f"a guess and its score are read from {counted(self.reading.turns, 'turn')}"
        return "\n".join(filter(None, (why, reason)))


def _ends_unanswered(record: Record | Invalid) -> bool:
    return isinstance(record, Record) and record.history.unanswered


def _contents(records: Understood) -> list[object]:
    return [
        (each.history, each.history.unanswered, each.secret) if isinstance(each, Record) else None
        for each in records
    ]


def _check_faults(records: Understood) -> None:
    """Refuse if records fail so often, or so much alike, that the reading must be at fault."""
    faults = _faults(records)
    misshapen = [each for each in faults if each.code not in _TYPOS]
    unreadable = [each for each in faults if each.code == ErrorCode.BAD_FEEDBACK]
    causes = Counter(map(_cause, unreadable))
    alike = [each for each in unreadable if causes[_cause(each)] > 2]
    limits = (faults, _MOST_INVALID), (misshapen, _MOST_MISSHAPEN), (alike, _MOST_ALIKE)
    for some, limit in limits:
        if len(some) > max(limit * len(records), 1) or len(some) == len(records):
            share = f"{len(some):,} of {counted(len(records), 'record')}"
            raise Refusal(f"a way to read {share}. In the first, {some[0].message}")


def _cause(fault: Invalid) -> str:
    return re.sub(r"^turn \d+: ", "", fault.message)


def _confirm(config: Config, file: InputFile) -> None:
    """Refuse unless the draft reads the file itself. A large one might be read to its end."""
    if file.size >= _SMALL_FILE:
        return
    try:
        records = _first_records(file, load_spec(config), GLANCE)
    except (Unreadable, ConfigError) as error:
        raise Refusal(f"a way to read {file.name}: {error}") from None
    faults = _faults(records)
    if len(faults) > MOST * len(records):
        raise Refusal(f"a way to read {file.name}: {faults[0].message}")


# The id, the split and the groups


def _labels(sample: Sample, reading: Reading, files: Sequence[InputFile]) -> Settings:
    """Return the settings for the id, the split and the fields that are worth grouping by."""
    settings, groups = Settings(), []
    paths_name_splits = len({split_of(file.name) for file in files} - {None}) > 1
    fields = [each for each in sample.fields if each.holds(str | int) and each != reading.secret]
    for field in fields:
        if len(field.present) < NEARLY_ALL * len(field.values):
            continue
        values = sorted(set(map(str, field.present)))
        if not paths_name_splits and all(value.isalpha() and split_of(value) for value in values):
            why = f"{shown(field.name)} holds {', '.join(values[:_MOST_NAMED])}"
            settings.setdefault("input.fields.split", Setting(field.expression, why))
        elif _is_a_group(field, values):
            groups.append((field, len(values)))
    if groups := groups[:_MOST_GROUPED]:
        why = ", and ".join(f"{shown(field.name)} has {count} values" for field, count in groups)
        settings["output.group_by"] = Setting([field.expression for field, _ in groups], why)
    has_id = any(field.expression.lower() == "id" for field in fields)
    if not has_id and "input.turn_rows" not in sample.settings:
        ids = (field for field in fields if _names_records(field, sample))
        if best := max(ids, key=lambda field: field.name in words.ID, default=None):
            why = f"{shown(best.name)} differs from record to record"
            settings["input.fields.id"] = Setting(best.expression, why)
    return settings


def _is_a_group(field: Field, values: list[str]) -> bool:
    """Whether a field is named like a model or a level, and has a few short values."""
    if (
        field.name not in words.GROUP or "${" in field.expression
    ):  # a config takes that for a variable
        return False
    are_few = 1 < len(values) <= min(HALF * len(field.values), _MOST_GROUPS)
    return are_few and max(map(len, values)) < _LONGEST_GROUP


def _names_records(field: Field, sample: Sample) -> bool:
    """Whether a field is called an id, and few records of a file share its value."""
    if field.name not in words.ID and words.spaced(field.name) not in words.ONE_GAME:
        return False
    pairs = zip(sample.records, field.values, strict=True)
    ids = {(record["_source"], str(value)) for record, value in pairs if " " not in str(value)}
    return None not in field.values and len(ids) > max(NEARLY_ALL * len(field.values), 1)
