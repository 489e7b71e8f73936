"""Search a sample of the data for the reading that covers the most, and make it a config.

`sample` lists the ways in which the files may hold records. `histories` and `patterns` list the
places in which those may keep turns. `scores` and `readings` say what each place means, and `rules`
what game it is. The real reader then has the last word.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, groupby

from mmpipe.config.run import Config, VerifySpec, split_of
from mmpipe.draft import words
from mmpipe.draft.fields import Field, is_most, spread
from mmpipe.draft.histories import History, constants, histories
from mmpipe.draft.patterns import Text, codes_in, counts_in, histories_in, score_in, texts_of
from mmpipe.draft.readings import Reading, describe, read_turns
from mmpipe.draft.rules import settle_rules
from mmpipe.draft.sample import Refusal, Sample, Setting, Settings, read_heads, samples
from mmpipe.draft.writing import Draft, applied, shape
from mmpipe.errors import ConfigError
from mmpipe.game.record import Record
from mmpipe.game.rulebook import RulesSpec
from mmpipe.game.verdicts import ErrorCode, Invalid
from mmpipe.parsing.values import counted, shown
from mmpipe.read.batch import Unreadable
from mmpipe.read.files import first_rows, read_frame
from mmpipe.read.wordlist import load_spec
from mmpipe.results.verify import preview
from mmpipe.storage.inputs import InputFile
from mmpipe.validate.mapping import Mapper

_GLANCE, _LOOK, _FILES = 20, 1000, 8  # records, and files
_SMALL = 4 << 20  # bytes
_UNMAPPED = (ErrorCode.MISSING_FIELD, ErrorCode.BAD_HISTORY, ErrorCode.BAD_FEEDBACK)
_TYPOS = (ErrorCode.BAD_GUESS, ErrorCode.BAD_SECRET, ErrorCode.BAD_FEEDBACK, ErrorCode.SCORE_RANGE)
_MOST_GROUPS = 50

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
        rows = first_rows(content, files[0].name, spec.input, _GLANCE)
        batches = read_frame(rows, mapper.projection, _GLANCE)
        if any(map(_has_turns, chain.from_iterable(map(mapper.understand, batches)))):
            return []
    found: list[Exception] = []
    for file in spread(files, _FILES):
        try:
            records = _first_records(file, spec, _LOOK)
        except (Unreadable, ConfigError) as error:
            found.append(error)
            continue
        if any(map(_has_turns, records)):
            return []
        found += _faults(records)
    return found if is_most(map(_may_be_cured, found), 0.5) else []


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


def draft_config(config: Config, files: Sequence[InputFile]) -> Draft:
    """Return the settings that these files need besides `config`. Raises Refusal or Unreadable."""
    heads = read_heads(files, config.input)
    sample, readings = _search(samples(heads, config.input), config)
    try:
        settings = _best_settings(readings, sample, config) | _labels(sample, readings[0], files)
        first = next(file for file in files if file.name == sample.records[0]["_source"])
        _confirm(applied(settings, config), first)
    except Refusal as missing:
        raise _refusal(sample, _recognised(readings[0]), str(missing)) from None
    return Draft(settings, config, len(sample.records), len(heads))


def _search(candidates: Iterable[Sample], config: Config) -> tuple[Sample, list[Reading]]:
    """Return the first sample whose turns cover about the most, and its readings."""
    first, found = None, []
    for sample in candidates:
        first = first or sample
        if readings := _ranked(_readings(sample, config)):
            found.append((sample, readings))
            if len(sample.records) > _GLANCE:  # a few may be documents that hold the records
                break
    if found:
        most = max(len(readings[0].covered) for _, readings in found)
        return next(each for each in found if len(each[1][0].covered) >= 0.9 * most)
    if first is None:
        raise Refusal("cannot draft a config: the input has no record that is an object or a row")
    codes = [shown(f.name) for f in first.fields if is_most(f.codes) and f.name != "_source"]
    seen = f"what may be codes in {', '.join(codes[:5])}" if codes else "nothing"
    advice = "Set input.fields.history and, for turns in text, input.pattern"
    raise _refusal(first, seen, f"turns, in which each guess has a score that fits. {advice}")


def _refusal(sample: Sample, recognised: str, missing: str) -> Refusal:
    lines = (
        f"A record:   {shape(sample.games[0][0])}",
        f"Recognised: {recognised}",
        f"Missing:    {missing}.",
    )
    return Refusal("cannot draft a config", *lines)


def _recognised(reading: Reading) -> str:
    turns = counted(sum(map(len, reading.games)), "turn")
    secret = f"the secret in {shown(reading.secret.expression)}" if reading.secret else "no secret"
    return f"{turns} in {shown(reading.history.place.expression)}, and {secret}"


def _readings(sample: Sample, config: Config) -> list[Reading]:
    """Return the readings of each place that holds turns: as data, or failing that as text."""
    given, fields = config.input.fields, sample.fields
    places = [sample.find(given.history)] if given.history else _distinct(fields)
    places = _under("history", places)
    places = [f for f in places if not f.expression.startswith("_") and not _holds_records(f)]

    @cache
    def texts() -> list[Text]:
        return [text for field in places for text in texts_of(field)]

    @cache
    def secrets() -> list[Field]:
        if given.secret:
            return [replace(sample.find(given.secret), name="secret")]
        found = [*fields, *(each for field in places for each in constants(field))]
        if not any(words.secret_rank(f.name) > 1 and is_most(f.codes, 0.5) for f in found):
            found += [
                each
                for text in texts()
                if text.may_tell_the_secret
                for each in codes_in(text.field)
            ]
        return _under("secret", found)

    def read(found: Iterable[History]) -> list[Reading]:
        readings: list[Reading] = []
        for history in found:
            has_secret = any(each.secret for each in readings)
            reading = read_turns(history, secrets, config.rules, sample.is_certain, has_secret)
            if reading and (sample.is_certain or _is_well_divided(reading)):
                readings.append(reading)
        return readings

    lists = [_with_text_members(each, config.rules) for each in histories(places)]
    as_data = [_unless_twinned(each, lists) for each in read(lists)]
    if any(is_most(each.games, 0.5) for each in as_data):
        return as_data
    return as_data + read(each for text in texts() for each in histories_in(text, config.rules))


def _unless_twinned(reading: Reading, others: list[History]) -> Reading:
    """Doubt a reading if another list has the same form and other guesses, which may not fit."""
    own, form = reading.history, {member.expression for member in reading.chosen.values()}
    for other in others:
        members = {member.expression: member for member in other.members}
        guess = members.get(reading.guess.expression)
        is_alike = guess and form <= members.keys() and is_most(guess.codes)
        is_other = other.place is not own.place and other.place.name not in words.EXAMPLE
        if guess and is_alike and is_other and not set(guess.codes) <= set(reading.guess.codes):
            return replace(reading, doubt=_either(own, other))
    return reading


def _either(one: History, other: History) -> str:
    both = " or ".join(shown(each.place.expression) for each in (one, other))
    return f"which turns to read, {both}. Set input.fields.history"


def _under(name: str, fields: list[Field]) -> list[Field]:
    """Return the fields that lie in a record's own field of this name, or all if it has none.

    To read another would pass over the faults of that one.
    """
    own = [field for field in fields if re.search(rf"(?i)(^|[(\[]){name}\b", field.expression)]
    return own if any(any(field.present) for field in own) else fields


def _holds_records(field: Field) -> bool:
    """Whether a field's lists are far too long for turns or messages."""
    return is_most(isinstance(value, list) and len(value) > 150 for value in field.present)


def _distinct(fields: list[Field]) -> list[Field]:
    """Leave out each field that is a copy of an earlier one."""
    return [f for at, f in enumerate(fields) if all(f.values != e.values for e in fields[:at])]


def _with_text_members(history: History, given: RulesSpec | None) -> History:
    """Add the codes and scores that stand amid words in the members of a turn."""
    members = list(history.members)
    texts = [each for each in members if each.holds(str) and len(str(each.present[:9])) < 20_000]
    members += [code for each in texts if each.name in words.GUESS for code in codes_in(each)]
    guesses = [each for each in members if each.name in words.GUESS and is_most(each.codes)]
    for reply in (each for each in texts if each.name not in words.GUESS):
        members += counts_in(reply)
        members += score_in(reply, guesses[-1], given) if guesses else ()
    return replace(history, members=members)


def _is_well_divided(reading: Reading) -> bool:
    """Whether most records have turns, and they are not a turn each."""
    return is_most(reading.games) and is_most((len(game) > 1 for game in reading.games), 0.3)


def _ranked(readings: list[Reading]) -> list[Reading]:
    """Return the readings of the place that covers the most, best first.

    The first such place is taken, as a copy that covers a little more only lacks its faults.
    """
    places = [_by_merit(list(each)) for _, each in groupby(readings, lambda r: r.history.place)]
    most = max((len(each[0].covered) for each in places), default=0)
    full = (each for each in places if len(each[0].covered) >= 0.9 * most)
    ranked = max(full, key=lambda each: each[0].detail, default=[])

    def turns(reading: Reading) -> set[object]:
        return {(at, turn) for at, game in enumerate(reading.games) for turn in game}

    for other, *_ in places:
        best = ranked[0]
        is_apart = len(turns(other) - turns(best)) > max(len(turns(other)) / 2, most / 4)
        if (
            is_apart
            and other.detail == best.detail
            and (other.fit > 0.5 or not other.history.is_text)
        ):
            return [replace(best, doubt=_either(best.history, other.history))]
    return ranked


def _by_merit(readings: list[Reading]) -> list[Reading]:
    """Rank the readings of one place. A loose pattern finds more, but what it adds does not fit.

    A strict one hides nothing: the reader reports the turns that a pattern passes over.
    """
    most = max(len(each.covered) for each in readings)
    full = [each for each in readings if len(each.covered) >= most / 2]
    detail = max(each.detail for each in full)
    return sorted((each for each in full if each.detail == detail), key=lambda each: -each.merit)


def _best_settings(readings: list[Reading], sample: Sample, config: Config) -> Settings:
    """Return the settings of the first reading that the real reader bears out. Raises Refusal."""
    refusals: list[Refusal] = []
    for reading in readings[:4]:
        if reading.doubt:
            raise refusals[0] if refusals else Refusal(reading.doubt)
        rules = settle_rules(reading, sample, config.rules)
        try:
            return _settings(reading, sample, config, rules)
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _settings(reading: Reading, sample: Sample, config: Config, rules: Settings) -> Settings:
    """Return the shortest settings that read what a reading found. Raises Refusal."""
    *shorter, history = reading.history.settings(reading.chosen)
    settings = sample.settings | history | rules
    if reading.secret:
        if settings.get("input.fields.id") == Setting(reading.secret.expression):
            raise Refusal("the id of each row's game, as games may share a secret")
        settings["input.fields.secret"] = Setting(reading.secret.expression, reading.evidence)
    records = _understood(settings, sample, config)
    if reading.history.is_text and is_most(map(_ends_unanswered, records), 0.2):
        why = "games end with a guess that has no reply, so a game of one guess has no turn"
        lenient = settings | {"input.empty_ok": Setting(True, why)}
        again = _understood(lenient, sample, config) if _faults(records) else records
        empty = [each for each in again if isinstance(each, Record) and not each.history]
        if all(map(_ends_unanswered, empty)):
            settings, records = lenient, again
    _check(records, reading)

    def reads_alike(other: Settings) -> bool:
        return _contents(_understood(other, sample, config)) == _contents(records)

    for plain in (settings | each for each in shorter[:1]):
        for fault in _faults(_understood(plain, sample, config)):
            if " disagrees with " in fault.message:  # to read one of two scores would hide that
                raise Refusal(f"which of a turn's two scores to read: {fault.message}")
    settings = next(filter(reads_alike, (settings | each for each in shorter)), settings)
    for key in ("rules.notation", "input.ignore"):
        without = {name: each for name, each in settings.items() if name != key}
        settings = without if key in settings and reads_alike(without) else settings
    expression, why = settings["input.fields.history"]
    why = why or f"the sample has {counted(sum(map(len, reading.games)), 'turn')}"
    if not reading.scoring.by_words and "rules.notation" not in settings:
        why += f"\nif {describe(reading.scoring)}, {reading.evidence}"
    settings["input.fields.history"] = Setting(expression, why)
    defaults = {f"input.fields.{name}": name for name in ("id", "history", "secret")}
    return {key: each for key, each in settings.items() if defaults.get(key) != each.value}


def _ends_unanswered(record: Record | Invalid) -> bool:
    return isinstance(record, Record) and record.history.unanswered


def _understood(settings: Settings, sample: Sample, config: Config) -> Understood:
    """Return the sample's records as the record model reads them."""
    try:
        mapper = Mapper(load_spec(applied(settings, config)))
    except ConfigError as error:
        raise Refusal(f"settings that can be used: {error}") from None
    return [mapper.read(record)[0] for record in sample.records]


def _contents(records: Understood) -> list[object]:
    return [isinstance(r, Record) and (r.history, r.history.unanswered, r.secret) for r in records]


def _check(records: Understood, reading: Reading) -> None:
    """Refuse if records fail so often, or so much alike, that the reading must be at fault."""
    faults = _faults(records)
    misshapen = [each for each in faults if each.code not in _TYPOS]
    causes = {each: re.sub(r"^turn \d+: ", "", each.message) for each in faults}
    counts = Counter(causes[each] for each in faults if each.code == ErrorCode.BAD_FEEDBACK)
    alike = [each for each in faults if counts[causes[each]] > 2]
    for some, most in ((faults, 0.25), (misshapen, 0.06), (alike, 0.02)):
        if len(some) > max(most * len(records), 1) or len(some) == len(records):
            share = f"{len(some):,} of {counted(len(records), 'record')}"
            raise Refusal(f"a way to read {share}. In the first, {some[0].message}")
    agree = (
        [told for _, told in record.history][: len(game)] == [told for _, told in game]
        for record, game in zip(records, reading.games, strict=True)
        if isinstance(record, Record)
    )
    if not is_most(agree, 0.95):
        raise Refusal("settings under which the reader finds those same turns")


def _confirm(config: Config, file: InputFile) -> None:
    """Refuse unless the draft reads the file itself. A large one might be read to its end."""
    try:
        records = _first_records(file, load_spec(config), _GLANCE) if file.size < _SMALL else []
    except (Unreadable, ConfigError) as error:
        raise Refusal(f"a way to read {file.name}: {error}") from None
    if len(faults := _faults(records)) > len(records) * 0.75:
        raise Refusal(f"a way to read {file.name}: {faults[0].message}")


def _labels(sample: Sample, reading: Reading, files: Sequence[InputFile]) -> Settings:
    """Return the settings for the id, the split and the fields that are worth grouping by."""
    settings, groups = Settings(), []
    paths_name_splits = len({split_of(file.name) for file in files} - {None}) > 1
    fields = [f for f in sample.fields if f.holds(str | int) and f is not reading.secret]
    for field in fields:
        values = sorted(set(map(str, field.present)))
        if not is_most(field.values, 0.9) and not is_most(field.numbers, 0.9):
            continue
        if all(value.isalpha() and split_of(value) for value in values) and not paths_name_splits:
            why = f"{shown(field.name)} holds {', '.join(values[:5])}"
            settings.setdefault("input.fields.split", Setting(field.expression, why))
        elif field.name in words.GROUP and "${" not in field.expression:  # that is a variable
            is_few = 1 < len(values) <= min(len(field.values) / 2, _MOST_GROUPS)
            groups += [field.expression] if is_few and max(map(len, values)) < 100 else []
    if groups:
        settings["output.group_by"] = Setting(groups[:3], "the sample has a few values of each")
    has_id = "input.turn_rows" in sample.settings or "id" in (f.expression.lower() for f in fields)
    ids = [field for field in fields if _names_records(field, sample) and not has_id]
    if best := max(ids, key=lambda field: field.name in words.ID, default=None):
        why = f"{shown(best.name)} differs from record to record"
        settings["input.fields.id"] = Setting(best.expression, why)
    return settings


def _names_records(field: Field, sample: Sample) -> bool:
    """Whether a field is called an id, and few records of a file share its value."""
    if field.name not in words.ID and words.spaced(field.name) not in words.ONE_GAME:
        return False
    pairs = zip(sample.records, field.values, strict=True)
    ids = {(record["_source"], str(value)) for record, value in pairs if " " not in str(value)}
    return None not in field.values and len(ids) > max(0.9 * len(field.values), 1)
