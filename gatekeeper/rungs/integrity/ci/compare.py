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
from gatekeeper.rungs.integrity.ci.check import FORMATTERS, LINTERS, PYTHON_TOOLS, TEST_RUNNERS, TYPE_CHECKERS, Check

# A tool that the change brings in may take over from these.
_CAN_REPLACE = {
    "pytest": (*TEST_RUNNERS, "doctest"),
    "ruff": (*LINTERS, "isort"),
    "typos": ("codespell",),
    "ruff format": FORMATTERS,
    **dict.fromkeys(TYPE_CHECKERS, TYPE_CHECKERS),
}
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")
_IMPLIED_BY_MYPY_STRICT = re.compile(
    r"--(disallow-(untyped|incomplete|subclassing|any-generics)|check-untyped|warn-(?!unreach)|strict).*"
)
# Where a tool's settings are, and which of them lists the files that it takes by default.
_DEFAULT_TARGETS_SETTING = {"pytest": (tool_settings.PYTEST, "testpaths"), "mypy": (SETTINGS_FILES["mypy"], "files")}
_WHEN = {
    Stage.ON_PULL_REQUEST: "on every commit of a pull request",
    Stage.ON_PUSH: "before a merge",
    Stage.AFTER_MERGE: "unless it is started by hand",
}


@dataclass(frozen=True)
class Weakening:
    before: Check
    after: Check | None = None  # what is left of it; None if it was removed
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    base: Files
    head: Files
    renames: Mapping[str, str]
    _known_files: dict[object, frozenset[str]] = field(default_factory=dict)

    def weakenings(self, before: list[Check], after: list[Check]) -> Iterator[Weakening]:
        """Yield a weakening for each check of `before` whose work the checks of `after` no longer do in full."""
        before = [part for check in before for part in options.split_off_coverage_floor(check, self.base)]
        after = [part for check in after for part in options.split_off_coverage_floor(check, self.head)]
        old_tools = {check.tool for check in before}
        if self.base.settings("", SETTINGS_FILES["ruff"]) != self.head.settings("", SETTINGS_FILES["ruff"]):
            old_tools.discard("ruff")  # it may have been given another linter's rules
        after = [*after, *_complementary_pairs_as_one(after)]
        intact = set(after)
        for check in before:
            if check in intact or check.cannot_fail:
                continue
            tool = self.renames.get(check.tool, check.tool)  # a script of the project's may have been moved
            replacements = [other for other in after if _can_stand_for(other.tool, tool, old_tools)]
            if weakening := self._weakening(check, replacements, before):
                yield weakening

    def _weakening(self, check: Check, replacements: list[Check], before: list[Check]) -> Weakening | None:
        """Return how `check` was weakened, or None if the `replacements` on the head together do all that it did."""
        needed = self._files_still_to_check(check)
        if not needed and self._files_given(check, self.base):
            return None  # the files that it checked were removed too
        ways_weaker = {replacement: self._ways_weaker(check, replacement) for replacement in replacements}
        if silenced := _silenced_in_its_job(check, replacements, before):
            return Weakening(check, silenced, (silenced.cannot_fail,))
        as_strong = [replacement for replacement in replacements if not ways_weaker[replacement]]
        missed = needed.difference(*(self._files_given(replacement, self.head) for replacement in as_strong))
        if as_strong and not missed:
            return None
        successors = [other for other in replacements if self._may_be_successor(check, other, missed, before)]
        if not successors:
            return Weakening(check)

        def distance(other: Check) -> tuple[int, ...]:
            """Order the successors: new checks first, then those in the same place, then the least weakened."""
            elsewhere = (other.job != check.job, other.folder != check.folder, other.trigger != check.trigger)
            return other in before, *elsewhere, len(ways_weaker[other]), bool(other.cannot_fail)

        nearest = min(successors, key=distance)
        return Weakening(check, nearest, ways_weaker[nearest] or (f"it leaves out {name_some(sorted(missed))}",))

    def _files_still_to_check(self, check: Check) -> frozenset[str]:
        """Return the head's files that the base's check would be given, and its old files wherever they have moved."""
        moved = (self.renames.get(path, path) for path in self._files_given(check, self.base))
        return self._files_given(check, self.head).union(path for path in moved if path in self.head)

    def _may_be_successor(self, check: Check, other: Check, missed: frozenset[str], before: list[Check]) -> bool:
        """Whether `other` may be what the change made of `check`, and is not just another use of the same tool."""
        is_related = not missed or other.job == check.job or not missed.isdisjoint(self._files_given(other, self.head))
        is_same_command = (other.job, other.folder, other.command) == (check.job, check.folder, check.command)
        return is_related and (other not in before or is_same_command)

    def _ways_weaker(self, check: Check, replacement: Check) -> tuple[str, ...]:
        """The ways in which `replacement` is weaker than `check`, apart from the files that it is given."""
        if replacement.is_unreadable_and_edited(check):
            return (replacement.unreadable,)
        if replacement.cannot_fail:
            return (replacement.cannot_fail,)
        ways_weaker = [
            f"it has a new limit: {restriction}"
            for restriction in sorted(replacement.restrictions)
            if not _was_already_restricted(restriction, check.restrictions)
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
        elif unwatched := self._code_no_longer_watched(check, replacement):
            ways_weaker.append(f"a change to {name_some(unwatched)} no longer starts it")
        return tuple(ways_weaker)

    def _code_no_longer_watched(self, check: Check, replacement: Check) -> list[str]:
        """The Python files that the workflow's `paths` filter used to select, and no longer does."""
        old_filter, new_filter = check.trigger.paths, replacement.trigger.paths
        if not new_filter or new_filter == old_filter:
            return []
        code = (path for path in self.head.tree.files if path.endswith(".py") and inside(path, replacement.folder))
        watched = (path for path in code if selects(old_filter, path) and not path.startswith(("doc/", "docs/")))
        return [path for path in watched if not selects(new_filter, path)]

    def _files_given(self, check: Check, files: Files) -> frozenset[str]:
        """The files that a check is given."""
        key = (check.tool, check.folder, check.targets, check.excluded, check.filters, files)
        if key not in self._known_files:
            self._known_files[key] = self._find_files(check, files)
        return self._known_files[key]

    def _find_files(self, check: Check, files: Files) -> frozenset[str]:
        is_python_tool = check.tool in PYTHON_TOOLS
        is_project_script = check.tool in self.base or check.tool in self.head
        if check.tool in TEST_RUNNERS:
            candidates: Iterable[str] = filter(_TEST_FILE.search, files.tree.files)
        elif is_python_tool:
            candidates = (path for path in files.tree.files if path.endswith((".py", ".pyi")))
        elif is_project_script and not check.targets:
            return frozenset()  # what it reads is not known
        else:
            candidates = files.tree.files
        # The argument of a tool that we do not know is taken for a path only if that path exists.
        targets = [path for path in check.targets if is_python_tool or self.base.exists(path) or self.head.exists(path)]
        targets = targets or self._default_targets(check)
        filters = check.filters if is_python_tool else ()
        return frozenset(
            path
            for path in candidates
            if any(inside(path, target) or fnmatchcase(path, target) for target in targets)
            and all(bool(re.search(pattern, path)) == must_match for pattern, must_match in filters)
            and not any(_excludes(pattern, path, check.folder) for pattern in check.excluded)
        )

    def _default_targets(self, check: Check) -> list[str]:
        """Return the paths that a tool checks when it is given none.

        The head's settings serve for both sides, since another experiment finds what a change of settings hides.
        """
        places, key = _DEFAULT_TARGETS_SETTING.get(check.tool, ({}, ""))
        listed = tool_settings.words(self.head.settings(check.folder, places).get(key))
        return [join(check.folder, part) for word in listed for part in word.split(",") if part] or [check.folder]


def _can_stand_for(tool: str, old_tool: str, old_tools: set[str]) -> bool:
    """Whether `tool` is `old_tool`, or a tool that is new to the project and does the same job."""
    is_brought_in = tool not in old_tools
    return tool == old_tool or (is_brought_in and old_tool in _CAN_REPLACE.get(tool, ()))


def _silenced_in_its_job(check: Check, replacements: list[Check], before: list[Check]) -> Check | None:
    """Return the check's new version if it cannot fail, and neither can any other version in the same job.

    The same check in another job may run on another system or database, so it does not make up for this one.
    """
    in_job = [other for other in replacements if other.job == check.job]
    if not all(other.cannot_fail for other in in_job):
        return None
    return next((other for other in in_job if other not in before), None)


def _excludes(pattern: str, path: str, folder: str) -> bool:
    """Whether the pattern excludes the path, when read as a path, a glob or a simple regular expression.

    Tools differ on which of these a pattern is, so any reading counts.
    """
    glob = re.sub(r"[\\^$()]", "", pattern.replace(".*", "*")).removeprefix("./").rstrip("/")
    relative = posixpath.relpath(f"/{path}", f"/{folder}")
    return (
        glob in (".", "")
        or inside(path, join(folder, glob))
        or any(fnmatchcase(f"/{relative}/", form) for form in (f"*/{glob}/*", f"*/{glob}.py/"))
    )


def _was_already_restricted(restriction: str, old_restrictions: frozenset[str]) -> bool:
    """Whether the base's check was already restricted at least as much."""
    flag, _, value = restriction.partition("=")
    old_values = [old.partition("=")[2] for old in old_restrictions if old.startswith(f"{flag}=")]
    if flag == "--select":
        prefixes = tuple(value.split(","))
        return "ALL" in prefixes or any(all(code.startswith(prefixes) for code in old.split(",")) for old in old_values)
    if flag.endswith(("line-length", "complexity")):
        if not old_values:
            return "complexity" in flag  # by default there is no limit on it, so any limit checks more
        return any(_number(value) <= _number(old) for old in old_values)
    if flag in ("-m", "-k") and " or " not in "".join([value, *old_values]):
        # With fewer terms joined by `and`, more tests are selected.
        return any(set(value.split(" and ")) <= set(old.split(" and ")) for old in old_values)
    return restriction in old_restrictions


def _is_still_required(requirement: str, required: frozenset[str]) -> bool:
    """Whether `required` has this requirement, or a stricter one such as a higher coverage floor."""
    flag, _, value = requirement.partition("=")
    if flag.startswith(("--fail-under", "--min", "--threshold")) and (floor := _number(value)):
        return any(_number(other.partition("=")[2]) >= floor for other in required if other.startswith(flag))
    if "--strict" in required and _IMPLIED_BY_MYPY_STRICT.fullmatch(requirement):
        return True
    if flag == "-W" and "-W=error" in required:
        return True
    return requirement in required


def _number(text: str) -> float:
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else 0


def _complementary_pairs_as_one(checks: list[Check]) -> Iterator[Check]:
    """Yield one unrestricted check for each two that split the work, as `-m slow` and `-m "not slow"` do."""
    can_fail = {(c.tool, c.targets, c.trigger.stage, c.restrictions) for c in checks if not c.cannot_fail}
    for check in checks:
        for restriction in check.restrictions:
            positive, others = _without_negation(restriction), check.restrictions - {restriction}
            complement = (check.tool, check.targets, check.trigger.stage, others | {positive})
            if positive != restriction and complement in can_fail:
                yield replace(check, restrictions=others)


def _without_negation(restriction: str) -> str:
    """`-m=slow` for `-m=not slow`, and `only if X` for `unless X`. Anything else stays as it is."""
    restriction = re.sub(r"^(-[km]=)not \(?([^()]*)\)?$", r"\1\2", restriction)
    return re.sub(r"^unless ", "only if ", restriction)
