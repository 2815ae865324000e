"""Stores state for the next run in a hidden line at the end of the comment."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, field, replace

from gatekeeper.core.schema import build
from gatekeeper.core.text import clip, one_line
from gatekeeper.report import Report, RungResult, Severity, Unexamined
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.report.parts import Part, shares
from gatekeeper.rules import find

LONGEST = 20_000  # characters in the comment
_LARGEST = 4 * 2**20  # bytes, unpacked
_ROOM = ((1000, 4000), (50, 600), (10, 200), (2, 0), (0, 0))  # entries in each list, and characters of each detail
_MOST_APPROVED_HOLDS = 100
_STORED = re.compile(r"<!-- gatekeeper-memory ([\w+/=]+) -->\s*\Z")


@dataclass(frozen=True)
class CommentState:
    report: Report | None = None
    base_branch: str = ""
    asked: tuple[str, ...] = ()
    # A review's id, and the commit that it was first seen on. GitHub can move a review to a later commit.
    reviewed: Mapping[str, str] = field(default_factory=dict)
    required: tuple[str, ...] = ()  # every verifier of the base that the pull request has had to meet so far
    probes: tuple[WrittenProbe, ...] = ()  # the judge's, to run again at the next push
    approved_holds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # who lifted each, by its fingerprint

    @classmethod
    def parse(cls, comment: str) -> CommentState:
        stored = _STORED.search(comment)
        try:
            unpacked = zlib.decompressobj().decompress(base64.b64decode(stored[1] if stored else ""), _LARGEST)
            return build(cls, json.loads(unpacked), strict=False)
        except (ValueError, zlib.error, RecursionError):
            return cls()

    def with_approvals_of(self, report: Report) -> CommentState:
        lifted = {each.fingerprint: each.lifted_by or rung.lifted_by for rung in report.rungs for each in rung.findings}
        known = {**self.approved_holds, **{key: logins for key, logins in lifted.items() if key and logins}}
        return replace(self, approved_holds=dict(list(known.items())[-_MOST_APPROVED_HOLDS:]))

    def stored(self) -> str:
        for most, length in _ROOM:
            rungs = tuple(_trimmed(rung, most, length) for rung in self.report.rungs) if self.report else ()
            lists = astuple(self.report.unexamined) if self.report else ()
            rest = Unexamined(*(tuple(one_line(entry) for entry in entries[:most]) for entries in lists))
            report = self.report and replace(self.report, rungs=rungs, unexamined=rest)
            report = report and replace(
                report, changes=_trimmed_parts(report.changes, most), effects=report.effects[:most]
            )
            plain = json.dumps(asdict(replace(self, report=report, probes=self.probes[: max(most, 2)])))
            packed = base64.b64encode(zlib.compress(plain.encode(), 9)).decode()
            if len(packed) < LONGEST and len(plain) < _LARGEST:
                break
        return f"<!-- gatekeeper-memory {packed} -->"


def digest_of(comment: str) -> str:
    stored = _STORED.search(comment)
    return hashlib.sha256(stored[1].encode()).hexdigest() if stored else ""


def _trimmed_parts(parts: tuple[Part, ...], most: int) -> tuple[Part, ...]:
    """Keep the least verified parts. The rest are summed up with no path, so the shares and the verdict stay."""
    ordered = sorted(parts, key=lambda part: (not part.needs_evidence, part.evidence.rank, -part.size_of_the_gap))
    kinds = {part.kind for part in ordered[most:]}
    sums = {kind: shares([part for part in ordered[most:] if part.kind is kind]) for kind in sorted(kinds)}
    kept = (replace(part, unrun=(), caught=(), missed=(), why=one_line(part.why)) for part in ordered[:most])
    rest = (Part("", None, None, evidence, kind, size=size) for kind in sums for evidence, size in sums[kind].items())
    return (*kept, *rest)


def _trimmed(rung: RungResult, most: int, length: int) -> RungResult:
    """A shorter copy of the rung, with the same status."""
    findings = sorted(rung.findings, key=lambda finding: list(Severity).index(finding.severity))
    loses_a_hold = any(finding.severity is Severity.HOLD for finding in findings[most:])
    # One warning of each check that had no answer stays too, since auto mode asks a person because of it.
    unanswered = {each.rule: each for each in findings[most:] if (rule := find(each.rule)) and rule.undecided}
    kept = tuple(
        replace(
            f,
            message=one_line(f.message, 1000),
            detail=clip(f.detail, length) if length else "",
            diff=clip(f.diff, 4000) if length else "",
            others=f.others[:most],
            fingerprint="" if loses_a_hold else f.fingerprint,  # or the approved holds that are left would seem all
        )
        for f in (*findings[:most], *unanswered.values())
    )
    more = (f"{len(findings) - most} more findings are in the first run's report",) if len(findings) > most else ()
    detail = clip(rung.detail, length) if length else ""
    summary = one_line(rung.summary, 1000)
    return replace(rung, summary=summary, findings=kept, notes=(*more, *rung.notes[:most]), detail=detail, facts={})
