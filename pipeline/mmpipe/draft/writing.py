"""A draft: its settings merged with the user's, and written as YAML with their evidence."""

import glob
import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmpipe.config.credentials import redact_config
from mmpipe.config.run import PATHS, Config
from mmpipe.draft.sample import Settings
from mmpipe.parsing.phrases import clipped
from mmpipe.parsing.settings import checked
from mmpipe.parsing.values import counted, printable, shown

_WIDTH, _LONGEST_VALUE = 96, 80  # characters in a comment's line, and of a value under a headline
_SHOWN_KEYS = 12  # of an object, in a refusal
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off|y|n)$)[A-Za-z_./][\w./-]*", re.ASCII)
_ORDER = ["input", "path", "format", "records", "turn_rows", "id_scope", "fields", "id", "turn"]
_ORDER += ["history", "secret", "split", "rules", "verify", "output", "pattern", "preset", "length"]
_ON_ONE_LINE = ("rules.notation",)


def _given(config: Config) -> dict[str, Any]:
    """Return what the user set. A history that is a mere path only says where the turns are."""
    given = config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if re.fullmatch(r"[\w.]+", config.input.fields.history or ""):
        del given["input"]["fields"]["history"]
    return given


def _merged(settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested settings, in which the user's win."""
    nested: dict[str, Any] = {}
    for key, setting in settings.items():
        *sections, name = key.split(".")
        inner = nested
        for section in sections:
            inner = inner.setdefault(section, {})
        if setting.value != {}:
            inner[name] = setting.value
    return dict(_overlaid(nested, given))


def _overlaid(below: Any, above: Any) -> Any:
    """Merge nested settings. A notation with tokens is taken whole."""
    if not isinstance(below, dict) or not isinstance(above, dict):
        return above
    merged = dict(below)
    for key, value in above.items():
        is_whole = key == "notation" and value.keys() != {"win"}
        merged[key] = value if is_whole else _overlaid(below.get(key), value)
    return merged


def applied(settings: Settings, config: Config) -> Config:
    """Return the user's config, with these settings where it has none. Raises ConfigError."""
    return checked(Config, _merged(settings, _given(config)))


@dataclass(frozen=True)
class Draft:
    """The settings that some files need, besides those that the user gave."""

    settings: Settings
    given: Config
    records: int  # in the sample
    files: int

    def applied_to(self, config: Config) -> Config:
        return applied(self.settings, config)

    def _inferred(self) -> Settings:
        """Return the settings that the user's do not replace."""
        given = _given(self.given)
        is_kept = {key: key == "rules" or _at(given, key) is None for key in self.settings}
        return {key: setting for key, setting in self.settings.items() if is_kept[key]}

    @property
    def evidence(self) -> list[str]:
        """A phrase for each setting that was inferred: its key, its value and why."""
        phrases = []
        for key, (value, why) in self._inferred().items():
            if key == "rules":
                value = _merged(self.settings, {})["rules"]
                value = value.get("preset") if len(value) == 1 else value
            if reasons := why.replace("\n", "; "):
                phrases.append(
                    printable(f"{key}: {clipped(_flow(value), _LONGEST_VALUE)} ({reasons})")
                )
        return phrases

    def text(self, folder: Path = Path()) -> str:
        """Return the config as YAML, for a file in this folder. Credentials are hidden."""
        given = redact_config(_given(self.given))
        if given.get("verify") == {"explain": False}:
            del given["verify"]
        sample = f"{counted(self.records, 'record')} of {counted(self.files, 'file')}"
        lines = self._lines(_merged(self.settings, given), "", folder)
        return "\n".join([f"# Drafted by mmpipe from {sample}.", *lines, ""])

    def _lines(self, section: dict[str, Any], prefix: str, folder: Path) -> Iterator[str]:
        indent, inferred = "  " * prefix.count("."), self._inferred()
        for name in sorted(section, key=lambda key: (*_ORDER, key).index(key)):
            key, value = prefix + name, section[name]
            if key in inferred:
                yield from _comments(inferred[key].why, indent)
            if key == "input.path":
                paths = [_relative(each, folder) for each in value]
                value = paths[0] if len(paths) == 1 else paths
            elif key in PATHS and isinstance(value, str):
                value = _relative(value, folder)
            elif key == "rules" and value.keys() == {"preset"}:
                value = value["preset"]
            if isinstance(value, dict) and value and key not in _ON_ONE_LINE:
                yield f"{indent}{_flow(name)}:"
                yield from self._lines(value, f"{key}.", folder)
            else:
                yield f"{indent}{_flow(name)}: {_flow(value)}"


def _comments(reasons: str, indent: str) -> Iterator[str]:
    """Yield each line of the reasons as a sentence."""
    for why in filter(None, reasons.split("\n")):
        sentence = printable(f"{why[0].upper()}{why[1:]}.")
        for line in textwrap.wrap(sentence, _WIDTH - len(indent)):
            yield f"{indent}# {line}"


def _at(nested: Any, key: str) -> Any:
    for name in key.split("."):
        nested = nested.get(name) if isinstance(nested, dict) else None
    return nested


def _relative(path: str, folder: Path) -> str:
    """Return a path as a config in this folder must write it."""
    if "://" in path or path == "-":
        return path
    start = os.path.realpath(folder)  # as `..` is read after following links
    if any(Path(path).is_relative_to(each) for each in (start, Path.cwd())):
        path = os.path.relpath(path, start)
    if "${" in path:  # which would be taken for a variable
        path = glob.escape(path).replace("${", "[$]{")
    return f"./{path}" if path.startswith("~") or path == "-" else path


def _flow(value: Any) -> str:
    r"""Return a value as YAML on one line.

    >>> print(_flow({"a": ["b", "no", "it's", "\x1b", 4, True]}))
    {a: [b, 'no', "it's", "\x1b", 4, true]}
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return shown(value)
    if value.isprintable() and ("'" not in value or "\\" in value or '"' in value):
        return value if _PLAIN.fullmatch(value) else "'" + value.replace("'", "''") + "'"
    return '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def shape(value: Any, depth: int = 4) -> str:
    """Outline a record, with one item of each list.

    >>> print(shape({"log": [["1234", 2], ["5678", 0], ["9012", 1]], "won": None}))
    {'log': [['1234', 2], ...], 'won': null}
    """
    if isinstance(value, dict) and depth:
        pairs = [(k, v) for k, v in value.items() if k not in ("_source", "_document")]
        members = [f"{shown(key)}: {shape(each, depth - 1)}" for key, each in pairs[:_SHOWN_KEYS]]
        return "{" + ", ".join(members + ["..."] * (len(pairs) > _SHOWN_KEYS)) + "}"
    if isinstance(value, list) and depth and value and isinstance(value[0], dict | list):
        return f"[{shape(value[0], depth - 1)}{', ...' * (len(value) > 1)}]"
    return shown(value)
