"""The parts of a change, each with the evidence that it works, and what the change does to the outside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

_MOST_LINES_NAMED = 6


class Evidence(StrEnum):
    """The least verified comes first."""

    NOT_RUN = "not-run"  # some changed line never ran
    NOT_EXAMINED = "not-examined"  # no rung looks at this kind of file
    EXECUTED = "executed"  # every changed line ran, but a fault there went unnoticed, or none could be tried
    TESTED = "tested"  # every changed line ran, and the tests caught each fault that was put there

    @property
    def rank(self) -> int:
        return list(Evidence).index(self)


class PartKind(StrEnum):
    CODE = "code"
    TEMPLATE = "template"
    PROSE = "prose"  # it needs no evidence
    OTHER = "other"


@dataclass(frozen=True)
class Part:
    """A changed function, the rest of a changed module, or another changed file. Tests are not listed."""

    path: str
    name: str | None  # the function's qualified name in its module
    line: int | None  # the first to read; None if the file is gone
    evidence: Evidence
    kind: PartKind = PartKind.OTHER
    end_line: int | None = None
    size: int = 0  # lines that were added, edited or removed
    size_that_ran: int = 0  # for a part that is `not-run`: how many of those lines did run
    why: str = ""  # why it has this evidence
    unrun: tuple[int, ...] = ()  # the changed lines that no test ran
    caught: tuple[str, ...] = ()  # the faults that a test noticed
    missed: tuple[str, ...] = ()  # the faults that went unnoticed, each as the end of "the tests still pass ..."

    @property
    def needs_evidence(self) -> bool:
        return self.kind is not PartKind.PROSE

    @property
    def size_of_the_gap(self) -> int:
        """How many lines have this part's evidence, and no better."""
        return max(self.size - self.size_that_ran if self.evidence is Evidence.NOT_RUN else self.size, 1)

    def graded(self) -> Part:
        """Return the part with the evidence that follows from `unrun`, `caught` and `missed`.

        Without any of them, it is `executed` for the reason that it has.
        """
        if self.unrun:
            verb = "renders" if self.kind is PartKind.TEMPLATE else "runs"
            why = f"no test {verb} {name_lines(self.unrun, _MOST_LINES_NAMED)}"
            return replace(self, evidence=Evidence.NOT_RUN, why=why, line=self.unrun[0])
        if self.missed:
            return replace(self, evidence=Evidence.EXECUTED, why=f"the tests still pass {self.missed[0]}")
        if self.caught:
            faults = "the one fault" if len(self.caught) == 1 else f"all {len(self.caught)} faults"
            return replace(self, evidence=Evidence.TESTED, why=f"the tests caught {faults} put into it")
        return replace(self, evidence=Evidence.EXECUTED)

    @staticmethod
    def of_shards(versions: Sequence[Part]) -> Part:
        """Merge one part's evidence from each shard. A line ran, or a fault was caught, if that happened in any."""
        best = max(versions, key=lambda part: part.evidence.rank)
        if not any(part.unrun or part.caught or part.missed for part in versions):
            return best
        unrun = tuple(line for line in best.unrun if all(line in part.unrun for part in versions))
        caught = tuple(dict.fromkeys(fault for part in versions for fault in part.caught))
        missed = tuple(dict.fromkeys(fault for part in versions for fault in part.missed if fault not in caught))
        why = best.why if best.evidence is Evidence.EXECUTED else "no fault could be tried"
        best = replace(best, size_that_ran=max(part.size_that_ran for part in versions))
        return replace(best, unrun=unrun, caught=caught, missed=missed, why=why).graded()


@dataclass(frozen=True)
class Effect:
    """Something that the change does to what others depend on."""

    kind: str  # such as "route" or "dependency"
    how: str  # "added", "removed" or "changed"
    name: str


def to_read(parts: Iterable[Part]) -> list[Part]:
    """Return the parts that lack evidence: the least verified first, and among equals the largest gap."""
    lacking = (part for part in parts if part.needs_evidence and part.evidence is not Evidence.TESTED)
    return sorted(lacking, key=lambda part: (part.evidence.rank, -part.size_of_the_gap, part.path, part.line or 0))


def shares(parts: Iterable[Part]) -> dict[Evidence, int]:
    """Return how many changed lines have each kind of evidence, the best first. Prose is not counted."""
    lines = Counter[Evidence]()
    for part in parts:
        if part.needs_evidence:
            lines[part.evidence] += part.size_of_the_gap
            lines[Evidence.EXECUTED] += max(part.size - part.size_of_the_gap, 0)
    return {evidence: lines[evidence] for evidence in reversed(Evidence) if lines[evidence]}


def name_lines(lines: Sequence[int], most: int) -> str:
    if len(lines) == 1:
        return f"line {lines[0]}"
    shown = ", ".join(map(str, lines[:most]))
    return f"lines {shown}, ..." if len(lines) > most else f"lines {shown}"
