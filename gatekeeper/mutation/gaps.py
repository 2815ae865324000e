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
from gatekeeper.report.parts import name_lines
from gatekeeper.rules import finding

# These keep the report short enough to act on.
_MOST_FILES_SHOWN = 3
_MOST_LINES_SHOWN = 30  # of one file
_MOST_SURVIVORS_SHOWN = 3


@dataclass(frozen=True)
class Survivor:
    """A mutant that no test caught."""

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
        """These gaps, in the form that a shard's report stores. `of` reads them back."""
        return build(Facts, json.loads(json.dumps(asdict(self))))

    @classmethod
    def combine(cls, parts: Sequence[Gaps]) -> Gaps:
        """Merge the shards' gaps. A gap remains only if no shard covers it."""
        guarded = {fault for part in parts for fault in part.guarded}
        survivors = (survivor for part in parts for survivor in part.survivors if survivor.fault not in guarded)
        return cls(
            statements=parts[0].statements,
            unexecuted=_lines_in_all([part.unexecuted for part in parts]),
            survivors=tuple(dict.fromkeys(survivors)),
            risky=_lines_in_all([part._worth_a_warning for part in parts]),
        )

    def findings(self, settings: Proof) -> Iterator[Finding]:
        yield from self._of_unexecuted_lines()
        yield from self._of_coverage(settings.min_changed_coverage)
        yield from self._of_survivors()

    @property
    def _worth_a_warning(self) -> dict[str, tuple[int, ...]]:
        return self.unexecuted if self.risky is None else self.risky

    def _of_unexecuted_lines(self) -> Iterator[Finding]:
        """Yield a finding for each of the files with the most unexecuted lines. The first one lists the other files."""
        by_path = {path: lines for path, lines in self._worth_a_warning.items() if lines}
        paths = sorted(by_path, key=lambda path: -len(by_path[path]))
        not_shown = "\n".join(f"also in {path}" for path in paths[_MOST_FILES_SHOWN:])
        for path in paths[:_MOST_FILES_SHOWN]:
            lines = by_path[path]
            named = name_lines(lines, _MOST_LINES_SHOWN)
            message = f"no test executes {count(len(lines), 'changed statement')} of {path}: {named}"
            yield finding("proof/not-executed", message, path, lines[0], detail=not_shown if path == paths[0] else "")

    def _of_coverage(self, floor: float) -> Iterator[Finding]:
        missed = sum(map(len, self.unexecuted.values()))
        percent = 100 - 100 * missed / self.statements if self.statements else 100
        if percent < floor:
            message = f"tests execute {percent:.1f}% of the changed statements; the floor is {floor:g}%"
            yield finding("proof/coverage-floor", message)

    def _of_survivors(self) -> Iterator[Finding]:
        first_on_line: dict[tuple[str, int], Survivor] = {}
        for survivor in self.survivors:
            first_on_line.setdefault((survivor.path, survivor.line), survivor)
        firsts = [survivor for survivor in self.survivors if survivor == first_on_line[survivor.path, survivor.line]]
        for survivor in firsts[:_MOST_SURVIVORS_SHOWN]:
            edit = survivor.fault.removeprefix(f"{survivor.path}:{survivor.line}: ")
            message = f"the tests still pass with this bug put in: {edit}"
            yield finding("proof/survivor", message, survivor.path, survivor.line, detail=survivor.diff)


def _lines_in_all(parts: list[dict[str, tuple[int, ...]]]) -> dict[str, tuple[int, ...]]:
    """Return the lines that every one of the `parts` has, by file."""
    return {
        path: tuple(line for line in lines if all(line in part.get(path, ()) for part in parts))
        for path, lines in parts[0].items()
    }
