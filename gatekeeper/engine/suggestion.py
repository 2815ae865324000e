"""Finds the fewest settings under which replayed commits would have gone through, and writes them as TOML."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from gatekeeper.core.settings import Config
from gatekeeper.core.text import count, one_line, sanitize
from gatekeeper.engine.replay import Replayed
from gatekeeper.report import Finding, Severity, Status
from gatekeeper.rules.severity import with_severities

# Failing tests, the bad-case rule, and the guard on the gate's own settings.
_NEVER_RELAXED = (
    "tests/",
    "verifiers/",
    "integrity/gate-changed",
    "integrity/broken-settings",
    "integrity/requirement-removed",
)
_MOST_EXAMPLES = 5


class Setting(NamedTuple):
    table: str
    key: str
    value: str

    @classmethod
    def only_crashes(cls, rung: str) -> Setting:
        return cls(rung, "block", "crashes")

    @classmethod
    def warning(cls, rule: str) -> Setting:
        return cls("severity", rule, "warn")


@dataclass(frozen=True)
class Suggestion:
    history: Sequence[Replayed]
    settings: tuple[Setting, ...]

    @classmethod
    def of(cls, history: Sequence[Replayed]) -> Suggestion:
        """Start from every setting that could help, and drop each that is not needed, the broadest first."""
        narrow = sorted({Setting.only_crashes(rung) for each in history for rung in each.only_crashes})
        rules = {found.rule for each in history for some in ((), narrow) for found in _blocking(each, some)}
        broad = [Setting.warning(rule) for rule in sorted(rules) if not rule.startswith(_NEVER_RELAXED)]
        best = cls(history, (*broad, *narrow))
        most = len(best.still_blocked)
        # Without `block`, a suppressed crash needs no setting at all, so a second round can drop more.
        for setting in best.settings * 2:
            fewer = cls(history, tuple(other for other in best.settings if other != setting))
            best = fewer if len(fewer.still_blocked) <= most else best
        return best

    @property
    def still_blocked(self) -> list[Replayed]:
        return [each for each in self.history if _errors(each) or _blocking(each, self.settings)]

    @property
    def summary(self) -> str:
        blocked = len(replace(self, settings=()).still_blocked)
        return f"would lift {blocked - len(self.still_blocked)} of the {count(blocked, 'block')}"

    def as_toml(self) -> str:
        """A whole settings file: what the newest commit already sets is kept."""
        kept = _differences(asdict(self.history[0].settings), asdict(Config())) if self.history else {}
        tables = {name: table for name, table in kept.items() if isinstance(table, dict)}
        for setting in sorted(self.settings, key=lambda setting: setting.table):
            tables.setdefault(setting.table, {})[setting.key] = setting.value
        outcome = f"These settings {self.summary}." if self.settings else "No setting needs to be relaxed."
        lines = [_comment(f"From a replay of {count(len(self.history), 'merged commit')}. {outcome}")]
        lines += [_assignment(key, value) for key, value in kept.items() if key not in tables]
        for name, table in tables.items():
            lines += ["", f"[{name}]"]
            for key, value in table.items():
                lines += [*map(_comment, self._evidence(Setting(name, key, value))), _assignment(key, value)]
        if self.still_blocked:
            lines += [
                "",
                _comment("Still blocked. Failing tests, verifiers and the gate's own guard are never relaxed:"),
            ]
        for each in self.still_blocked:
            causes = [*_errors(each), *(found.rule for found in _blocking(each, self.settings))]
            firm = [cause for cause in causes if cause.startswith(("error", *_NEVER_RELAXED))]
            lines.append(_comment(f"  {each.commit.sha[:9]} {', '.join(dict.fromkeys(firm))}"))
        return "\n".join(lines)

    def _evidence(self, setting: Setting) -> Iterator[str]:
        if setting not in self.settings:
            return
        without = [other for other in self.settings if other != setting]
        stuck = self.still_blocked
        stopped = [
            (each, found[0]) for each in self.history if (found := _blocking(each, without)) and each not in stuck
        ]
        yield f"Without this, {count(len(stopped), 'merged commit')} would have been blocked:"
        for each, first in stopped[:_MOST_EXAMPLES]:
            yield f"  {each.commit.sha[:9]} {first.path or first.rule}: {one_line(first.message, 140)}"
        if len(stopped) > _MOST_EXAMPLES:
            yield f"  and {len(stopped) - _MOST_EXAMPLES} more"
        rung = setting.key.partition("/")[0]
        crashing = [each for each, _ in stopped if rung in each.only_crashes and each.only_crashes[rung].status.stops]
        if crashing:
            shas = ", ".join(each.commit.sha[:9] for each in crashing[:_MOST_EXAMPLES])
            yield f'Code that raises was merged in {shas}. {rung}.block = "crashes" in place of this still stops that.'


def _blocking(each: Replayed, settings: Sequence[Setting]) -> list[Finding]:
    severity: Any = {setting.key: setting.value for setting in settings if setting.table == "severity"}
    rungs = (
        each.only_crashes.get(rung.name, rung) if Setting.only_crashes(rung.name) in settings else rung
        for rung in each.complete.rungs
    )
    findings = with_severities((found for rung in rungs for found in rung.findings), Config(severity=severity))
    return [found for found in findings if found.severity is not Severity.WARN]


def _errors(each: Replayed) -> list[str]:
    return [f"error in {rung.name}" for rung in each.complete.rungs if rung.status is Status.ERROR]


def _differences(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    changed = {key: value for key, value in given.items() if value != defaults.get(key)}
    return {k: _differences(v, defaults[k]) if isinstance(v, dict) else v for k, v in changed.items()}


def _assignment(key: str, value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return f"{key if key.isidentifier() else json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}"


def _comment(text: str) -> str:
    return "# " + sanitize(text).replace("\n", " ")
