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

_MOST_SURVIVORS = 5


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
            {
                path: tuple(line for line in lines if all(line in part.unexecuted.get(path, ()) for part in parts))
                for path, lines in parts[0].unexecuted.items()
            },
            tuple({s: None for part in parts for s in part.survivors if s.fault not in guarded}),
        )

    def findings(self, settings: Proof) -> Iterator[Finding]:
        for path, lines in self.unexecuted.items():
            if lines:
                where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:30]))}{', ...' * (len(lines) > 30)}"
                message = f"no test executes {count(len(lines), 'changed statement')} of {path}: {where}"
                yield finding("proof/not-executed", message, path, lines[0])
        missed = sum(map(len, self.unexecuted.values()))
        percent = 100 - 100 * missed / self.statements if self.statements else 100
        if percent < settings.min_changed_coverage:
            floor = settings.min_changed_coverage
            message = f"tests execute {percent:.1f}% of the changed statements; the floor is {floor:g}%"
            yield finding("proof/coverage-floor", message)
        telling = {(survivor.path, survivor.line): survivor for survivor in reversed(self.survivors)}
        for survivor in [s for s in self.survivors if s in telling.values()][:_MOST_SURVIVORS]:
            edit = survivor.fault.removeprefix(f"{survivor.path}:{survivor.line}: ")
            message = f"the tests still pass with this bug put in: {edit}"
            yield finding("proof/survivor", message, survivor.path, survivor.line, detail=survivor.diff)
