"""Reports changed source that no test executes, or whose mutants no test catches."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from gatekeeper.core.schema import build
from gatekeeper.core.settings import Proof
from gatekeeper.core.text import count
from gatekeeper.report import Finding
from gatekeeper.report.facts import Facts
from gatekeeper.rules import finding

_MOST_SHOWN = 3  # files with statements that never ran, and survivors


@dataclass(frozen=True)
class Survivor:
    path: str
    line: int
    fault: str
    diff: str


@dataclass(frozen=True)
class Gaps:
    """What one run of the tests, or one shard's, leaves unchecked."""

    statements: int = 0  # changed, and worth testing
    unexecuted: dict[str, tuple[int, ...]] = field(default_factory=dict)
    survivors: tuple[Survivor, ...] = ()
    guarded: tuple[str, ...] = ()  # the mutants that a test caught, or that too many tests reach to try
    risky: dict[str, tuple[int, ...]] | None = None  # the unexecuted lines that are worth a warning; default: all

    @classmethod
    def of(cls, facts: Facts) -> Gaps:
        return build(cls, dict(facts), strict=False)

    @property
    def facts(self) -> Facts:
        """For a shard's report."""
        return build(Facts, json.loads(json.dumps(asdict(self))))

    @classmethod
    def combine(cls, parts: Sequence[Gaps]) -> Gaps:
        """Merge the shards' gaps. A gap remains only if no shard covers it."""
        guarded = {fault for part in parts for fault in part.guarded}
        return cls(
            parts[0].statements,
            _in_all([part.unexecuted for part in parts]),
            tuple({s: None for part in parts for s in part.survivors if s.fault not in guarded}),
            risky=_in_all([part.unexecuted if part.risky is None else part.risky for part in parts]),
        )

    def findings(self, settings: Proof) -> Iterator[Finding]:
        risky = self.unexecuted if self.risky is None else self.risky
        ranked = sorted((item for item in risky.items() if item[1]), key=lambda item: -len(item[1]))
        for path, lines in ranked[:_MOST_SHOWN]:
            where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:30]))}{', ...' * (len(lines) > 30)}"
            message = f"no test executes {count(len(lines), 'changed statement')} of {path}: {where}"
            others = [other for other, _ in ranked[_MOST_SHOWN:]] if path == ranked[0][0] else []
            yield finding(
                "proof/not-executed", message, path, lines[0], detail="\n".join(f"also in {p}" for p in others)
            )
        missed = sum(map(len, self.unexecuted.values()))
        percent = 100 - 100 * missed / self.statements if self.statements else 100
        if percent < settings.min_changed_coverage:
            floor = settings.min_changed_coverage
            message = f"tests execute {percent:.1f}% of the changed statements; the floor is {floor:g}%"
            yield finding("proof/coverage-floor", message)
        telling = {(survivor.path, survivor.line): survivor for survivor in reversed(self.survivors)}
        for survivor in [s for s in self.survivors if s in telling.values()][:_MOST_SHOWN]:
            edit = survivor.fault.removeprefix(f"{survivor.path}:{survivor.line}: ")
            message = f"the tests still pass with this bug put in: {edit}"
            yield finding("proof/survivor", message, survivor.path, survivor.line, detail=survivor.diff)


def _in_all(parts: list[dict[str, tuple[int, ...]]]) -> dict[str, tuple[int, ...]]:
    return {
        path: tuple(line for line in lines if all(line in part.get(path, ()) for part in parts))
        for path, lines in parts[0].items()
    }
