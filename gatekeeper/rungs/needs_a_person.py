"""Lists the reasons why a change needs a person under `[human] mode = "auto"`. With none, it may merge by itself."""

from __future__ import annotations

from collections.abc import Iterator

from gatekeeper.core.settings import Config, Human
from gatekeeper.core.text import count, name_some
from gatekeeper.evidence.file_kinds import is_prose, why_sensitive
from gatekeeper.project.model import Project
from gatekeeper.repo import globs
from gatekeeper.repo.change import Change
from gatekeeper.report import Finding, Report, Severity
from gatekeeper.report.parts import Part, PartKind, to_read
from gatekeeper.rules import finding, headlines
from gatekeeper.rules.severity import with_severities

_MOST_LISTED = 20


def reasons(report: Report, change: Change, project: Project, config: Config) -> list[Finding]:
    """Return the reasons, but for those that `[severity]` has taken out.

    `report` has the rungs below the person. Their holds are reasons too, and are not repeated here.
    """
    found = [*_of_evidence(report), *_of_files(change, project, config.human), *_of_size(report, config.human)]
    return [each for each in with_severities(found, config) if each.severity is not Severity.WARN]


def _of_evidence(report: Report) -> Iterator[Finding]:
    if not report.has_evidence:
        yield finding("human/not-all-checked", "the report was saved by an earlier release, which gathered no evidence")
    if unchecked := headlines.not_checked(report):
        yield finding("human/not-all-checked", f"not checked: {unchecked}")
    yield from unverified(report)


def unverified(report: Report) -> Iterator[Finding]:
    if lacking := [part for part in to_read(report.changes) if not why_sensitive(part.path)]:
        have = "has" if len(lacking) == 1 else "have"
        message = f"{name_some(list(map(_name_of, lacking)))} {have} not been shown to work"
        detail = "\n".join(f"{_place_of(part)}: {part.evidence}: {part.why}" for part in lacking[:_MOST_LISTED])
        yield finding("human/unverified", message, detail=detail)


def _of_files(change: Change, project: Project, settings: Human) -> Iterator[Finding]:
    by_reason: dict[str, list[str]] = {}
    for path in sorted({path for file in change.files_in_repository for path in file if path}):
        from_root = change.to_root(path)
        if globs.covers(settings.paths, path):
            by_reason.setdefault("a file under `[human] paths`", []).append(from_root)
        elif what := why_sensitive(from_root):
            by_reason.setdefault(what, []).append(from_root)
        elif path.startswith("../") and not is_prose(project, path):
            by_reason.setdefault("a file outside this project", []).append(from_root)
    for what, paths in by_reason.items():
        message = f"the change touches {what}: {name_some([f'`{path}`' for path in paths])}"
        yield finding("human/sensitive-file", message, change.from_root(paths[0]))


def _of_size(report: Report, settings: Human) -> Iterator[Finding]:
    lines = sum(part.size for part in report.changes if part.kind in (PartKind.CODE, PartKind.TEMPLATE))
    if lines > settings.max_lines:
        message = f"the change has {count(lines, 'line')} of product code, and `max_lines` is {settings.max_lines}"
        yield finding("human/too-large", message)


def _name_of(part: Part) -> str:
    return f"`{part.name or part.path}`" if part.path else "more"


def _place_of(part: Part) -> str:
    return part.path + (f":{part.line}" if part.line else "") + (f" {part.name}" if part.name else "")
