"""Find the checks of the base that the head has removed or weakened."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.core.text import name_some
from gatekeeper.repo import tool_settings
from gatekeeper.repo.workflows.files import Files, inside, join
from gatekeeper.repo.workflows.triggers import Stage, selects
from gatekeeper.rungs.integrity.ci import options
from gatekeeper.rungs.integrity.ci.check import FOR_PYTHON, FORMATTERS, LINTERS, TESTERS, TYPE_CHECKERS, Check

# A tool that the change brings in may take over from these.
_CAN_REPLACE = {
    "pytest": (*TESTERS, "doctest"),
    "ruff": (*LINTERS, "isort"),
    "typos": ("codespell",),
    "ruff format": FORMATTERS,
    **dict.fromkeys(TYPE_CHECKERS, TYPE_CHECKERS),
}
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")
_STRICT = re.compile(
    r"--(disallow-(untyped|incomplete|subclassing|any-generics)|check-untyped|warn-(?!unreach)|strict).*"
)
_WHEN = {
    Stage.ON_PULL_REQUEST: "on every commit of a pull request",
    Stage.ON_PUSH: "before a merge",
    Stage.AFTER_MERGE: "unless it is started by hand",
}


@dataclass(frozen=True)
class Weakening:
    before: Check
    after: Check | None = None  # what is left of it
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    base: Files
    head: Files
    renames: Mapping[str, str]
    _known_files: dict[object, frozenset[str]] = field(default_factory=dict)

    def weakenings(self, before: list[Check], after: list[Check]) -> Iterator[Weakening]:
        before = [part for check in before for part in options.split_off_coverage_floor(check, self.base)]
        after = [part for check in after for part in options.split_off_coverage_floor(check, self.head)]
        old_tools = {check.tool for check in before}
        if self.base.settings("", SETTINGS_FILES["ruff"]) != self.head.settings("", SETTINGS_FILES["ruff"]):
            old_tools.discard("ruff")  # it may have been given another linter's rules
        after = [*after, *_complementary_pairs_as_one(after)]
        intact = set(after)
        for check in (check for check in before if check not in intact):
            tool = self.renames.get(check.tool, check.tool)
            replacements = [
                other
                for other in after
                if other.tool == tool or (other.tool not in old_tools and tool in _CAN_REPLACE.get(other.tool, ()))
            ]
            if not check.cannot_fail and (weakening := self._weakening(check, replacements, before)):
                yield weakening

    def _weakening(self, check: Check, replacements: list[Check], before: list[Check]) -> Weakening | None:
        moved = (self.renames.get(path, path) for path in self._files_given(check, self.base))
        needed = self._files_given(check, self.head).union(path for path in moved if path in self.head)
        if not needed and self._files_given(check, self.base):
            return None  # the files that it checked were removed too
        ways_weaker = {replacement: self._ways_weaker(check, replacement) for replacement in replacements}
        as_strong = [replacement for replacement in replacements if not ways_weaker[replacement]]
        # The same check in another job may run on another system or database, so it does not replace this one.
        silenced = [
            replacement
            for replacement in replacements
            if replacement.cannot_fail and replacement.job == check.job and replacement not in before
        ]
        if silenced and not any(
            replacement.job == check.job and not replacement.cannot_fail for replacement in replacements
        ):
            return Weakening(check, silenced[0], (silenced[0].cannot_fail,))
        missed = needed.difference(*(self._files_given(replacement, self.head) for replacement in as_strong))
        if as_strong and not missed:
            return None
        related = [
            replacement
            for replacement in replacements
            if not missed or replacement.job == check.job or missed & self._files_given(replacement, self.head)
        ]
        itself = (check.job, check.folder, check.command)
        changed = [
            replacement
            for replacement in related
            if replacement not in before or (replacement.job, replacement.folder, replacement.command) == itself
        ]
        if not changed:
            return Weakening(check)
        nearest = min(
            changed, key=lambda c: (c in before, *_differences(check, c), len(ways_weaker[c]), bool(c.cannot_fail))
        )
        return Weakening(check, nearest, ways_weaker[nearest] or (f"it leaves out {name_some(sorted(missed))}",))

    def _ways_weaker(self, check: Check, replacement: Check) -> tuple[str, ...]:
        """The ways in which `replacement` is weaker than `check`, apart from the files that it is given."""
        if replacement.script_digest not in ("", check.script_digest):
            return (replacement.unreadable,)
        if replacement.cannot_fail:
            return (replacement.cannot_fail,)
        ways_weaker = [
            f"it has a new limit: {limit}"
            for limit in sorted(replacement.restrictions)
            if not _was_already_restricted(limit, check.restrictions)
        ]
        if replacement.tool == check.tool:
            required = replacement.requirements | options.required_by_settings(replacement, self.head)
            ways_weaker += [
                f"it has lost {requirement}"
                for requirement in sorted(check.requirements)
                if not _is_still_required(requirement, required)
            ]
        if replacement.trigger.stage < check.trigger.stage:
            ways_weaker.append(f"it no longer runs {_WHEN[check.trigger.stage]}")
        elif replacement.trigger.paths not in ((), check.trigger.paths):
            code = (path for path in self.head.tree.files if path.endswith(".py") and inside(path, replacement.folder))
            watched = (
                path for path in code if selects(check.trigger.paths, path) and not path.startswith(("doc/", "docs/"))
            )
            if unwatched := [path for path in watched if not selects(replacement.trigger.paths, path)]:
                ways_weaker.append(f"a change to {name_some(unwatched)} no longer starts it")
        return tuple(ways_weaker)

    def _files_given(self, check: Check, files: Files) -> frozenset[str]:
        """The files that a check is given."""
        key = (check.tool, check.folder, check.targets, check.excluded, check.filters, files)
        if key not in self._known_files:
            self._known_files[key] = self._find_files(check, files)
        return self._known_files[key]

    def _find_files(self, check: Check, files: Files) -> frozenset[str]:
        if check.tool in TESTERS:
            kind: Iterable[str] = filter(_TEST_FILE.search, files.tree.files)
        elif check.tool in FOR_PYTHON:
            kind = (path for path in files.tree.files if path.endswith((".py", ".pyi")))
        elif check.targets or not (check.tool in self.base or check.tool in self.head):
            kind = files.tree.files
        else:
            return frozenset()  # what one of the project's own scripts reads is not known
        targets = [
            target
            for target in check.targets
            if check.tool in FOR_PYTHON or self.base.exists(target) or self.head.exists(target)
        ]
        targets = targets or self._default_targets(check)
        filters = check.filters if check.tool in FOR_PYTHON else ()
        return frozenset(
            path
            for path in kind
            if any(inside(path, target) or fnmatchcase(path, target) for target in targets)
            and all(bool(re.search(pattern, path)) == wanted for pattern, wanted in filters)
            and not any(_excludes(pattern, path, check.folder) for pattern in check.excluded)
        )

    def _default_targets(self, check: Check) -> list[str]:
        """Use the head's settings for both sides. Another experiment finds what a change of settings hides."""
        places, key = {"pytest": (tool_settings.PYTEST, "testpaths"), "mypy": (SETTINGS_FILES["mypy"], "files")}.get(
            check.tool, ({}, "")
        )
        listed = tool_settings.words(self.head.settings(check.folder, places).get(key))
        return [join(check.folder, part) for word in listed for part in word.split(",") if part] or [check.folder]


def _differences(one: Check, other: Check) -> tuple[bool, ...]:
    return one.job != other.job, one.folder != other.folder, one.trigger != other.trigger


def _excludes(pattern: str, path: str, folder: str) -> bool:
    """Tools differ on whether a pattern is a path, a glob or a regular expression, so any reading counts."""
    glob = re.sub(r"[\\^$()]", "", pattern.replace(".*", "*")).removeprefix("./").rstrip("/")
    relative = posixpath.relpath(f"/{path}", f"/{folder}")
    return (
        glob in (".", "")
        or inside(path, join(folder, glob))
        or any(fnmatchcase(f"/{relative}/", form) for form in (f"*/{glob}/*", f"*/{glob}.py/"))
    )


def _was_already_restricted(limit: str, allowed: frozenset[str]) -> bool:
    """Whether the base's check was already limited at least as much."""
    flag, _, value = limit.partition("=")
    earlier = [other.partition("=")[2] for other in allowed if other.startswith(f"{flag}=")]
    if flag == "--select":
        chosen = tuple(value.split(","))
        return "ALL" in chosen or any(all(code.startswith(chosen) for code in old.split(",")) for old in earlier)
    if flag.endswith(("line-length", "complexity")):
        return any(_number(value) <= _number(old) for old in earlier) or (not earlier and "complexity" in flag)
    if flag in ("-m", "-k") and " or " not in "".join([value, *earlier]):
        return any(set(value.split(" and ")) <= set(old.split(" and ")) for old in earlier)
    return limit in allowed


def _is_still_required(requirement: str, required: frozenset[str]) -> bool:
    flag, _, value = requirement.partition("=")
    if flag.startswith(("--fail-under", "--min", "--threshold")) and _number(value):
        return any(_number(other.partition("=")[2]) >= _number(value) for other in required if other.startswith(flag))
    implied = ("--strict" in required and _STRICT.fullmatch(requirement)) or (flag == "-W" and "-W=error" in required)
    return requirement in required or bool(implied)


def _number(text: str) -> float:
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else 0


def _complementary_pairs_as_one(checks: list[Check]) -> Iterator[Check]:
    """Two checks that split the work between them (`-m slow` and `-m "not slow"`), as one."""
    present = set(checks)
    for check in checks:
        for limit in check.restrictions:
            opposite = re.sub(r"^(-[km]=)not \(?([^()]*)\)?$", r"\1\2", limit)
            opposite = re.sub(r"^unless ", "only if ", opposite)
            wanted = (check.tool, check.targets, check.trigger.stage, check.restrictions - {limit} | {opposite}, "")
            if opposite != limit and any(
                (o.tool, o.targets, o.trigger.stage, o.restrictions, o.cannot_fail) == wanted for o in present
            ):
                yield replace(check, restrictions=check.restrictions - {limit})
