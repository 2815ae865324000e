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
from gatekeeper.rungs.integrity.ci import model, options
from gatekeeper.rungs.integrity.ci.model import Check

# A tool that the change brings in may take over from these.
_TAKES_OVER = {
    "pytest": (*model.TESTERS, "doctest"),
    "ruff": (*model.LINTERS, "isort"),
    "typos": ("codespell",),
    "ruff format": model.FORMATTERS,
    **dict.fromkeys(model.TYPE_CHECKERS, model.TYPE_CHECKERS),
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
class Loss:
    before: Check
    after: Check | None = None  # what is left of it
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    base: Files
    head: Files
    renames: Mapping[str, str]
    _scopes: dict[object, frozenset[str]] = field(default_factory=dict)

    def losses(self, before: list[Check], after: list[Check]) -> Iterator[Loss]:
        before = [part for check in before for part in options.with_floor_apart(check, self.base)]
        after = [part for check in after for part in options.with_floor_apart(check, self.head)]
        old_tools = {check.tool for check in before}
        if self.base.settings("", SETTINGS_FILES["ruff"]) != self.head.settings("", SETTINGS_FILES["ruff"]):
            old_tools.discard("ruff")  # it may have been given another linter's rules
        after = [*after, *_recombined(after)]
        intact = set(after)
        for check in (check for check in before if check not in intact):
            tool = self.renames.get(check.tool, check.tool)
            replacements = [
                other
                for other in after
                if other.tool == tool or (other.tool not in old_tools and tool in _TAKES_OVER.get(other.tool, ()))
            ]
            if not check.muted and (loss := self._loss(check, replacements, before)):
                yield loss

    def _loss(self, check: Check, replacements: list[Check], before: list[Check]) -> Loss | None:
        moved = (self.renames.get(path, path) for path in self._scope(check, self.base))
        needed = self._scope(check, self.head).union(path for path in moved if path in self.head)
        if not needed and self._scope(check, self.base):
            return None  # it went with what it checked
        shortfalls = {replacement: self._shortfalls(check, replacement) for replacement in replacements}
        sound = [replacement for replacement in replacements if not shortfalls[replacement]]
        # The same check in another job may run on another system or database, so it does not replace this one.
        silenced = [
            replacement
            for replacement in replacements
            if replacement.muted and replacement.job == check.job and replacement not in before
        ]
        if silenced and not any(replacement.job == check.job and not replacement.muted for replacement in replacements):
            return Loss(check, silenced[0], (silenced[0].muted,))
        missed = needed.difference(*(self._scope(replacement, self.head) for replacement in sound))
        if sound and not missed:
            return None
        related = [
            replacement
            for replacement in replacements
            if not missed or replacement.job == check.job or missed & self._scope(replacement, self.head)
        ]
        itself = (check.job, check.folder, check.command)
        changed = [
            replacement
            for replacement in related
            if replacement not in before or (replacement.job, replacement.folder, replacement.command) == itself
        ]
        if not changed:
            return Loss(check)
        nearest = min(changed, key=lambda c: (c in before, *_distance(check, c), len(shortfalls[c]), bool(c.muted)))
        return Loss(check, nearest, shortfalls[nearest] or (f"it leaves out {name_some(sorted(missed))}",))

    def _shortfalls(self, check: Check, replacement: Check) -> tuple[str, ...]:
        """The ways in which `replacement` is weaker than `check`, apart from the files that it is given."""
        if replacement.version not in ("", check.version):
            return (replacement.unresolved,)
        if replacement.muted:
            return (replacement.muted,)
        shortfalls = [
            f"it has a new limit: {limit}" for limit in sorted(replacement.limits) if not _within(limit, check.limits)
        ]
        if replacement.tool == check.tool:
            made = replacement.demands | options.configured(replacement, self.head)
            shortfalls += [f"it has lost {demand}" for demand in sorted(check.demands) if not _met(demand, made)]
        if replacement.trigger.stage < check.trigger.stage:
            shortfalls.append(f"it no longer runs {_WHEN[check.trigger.stage]}")
        elif replacement.trigger.paths not in ((), check.trigger.paths):
            code = (path for path in self.head.tree.files if path.endswith(".py") and inside(path, replacement.folder))
            watched = (
                path for path in code if selects(check.trigger.paths, path) and not path.startswith(("doc/", "docs/"))
            )
            if unwatched := [path for path in watched if not selects(replacement.trigger.paths, path)]:
                shortfalls.append(f"a change to {name_some(unwatched)} no longer starts it")
        return tuple(shortfalls)

    def _scope(self, check: Check, files: Files) -> frozenset[str]:
        """The files that a check is given."""
        key = (check.tool, check.folder, check.targets, check.excluded, check.filters, files)
        if key not in self._scopes:
            self._scopes[key] = self._given(check, files)
        return self._scopes[key]

    def _given(self, check: Check, files: Files) -> frozenset[str]:
        if check.tool in model.TESTERS:
            kind: Iterable[str] = filter(_TEST_FILE.search, files.tree.files)
        elif check.tool in model.FOR_PYTHON:
            kind = (path for path in files.tree.files if path.endswith((".py", ".pyi")))
        elif check.targets or not (check.tool in self.base or check.tool in self.head):
            kind = files.tree.files
        else:
            return frozenset()  # what one of the project's own scripts reads is not known
        targets = [
            target
            for target in check.targets
            if check.tool in model.FOR_PYTHON or self.base.exists(target) or self.head.exists(target)
        ]
        targets = targets or self._default_targets(check)
        filters = check.filters if check.tool in model.FOR_PYTHON else ()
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


def _distance(one: Check, other: Check) -> tuple[bool, ...]:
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


def _within(limit: str, allowed: frozenset[str]) -> bool:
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


def _met(demand: str, made: frozenset[str]) -> bool:
    flag, _, value = demand.partition("=")
    if flag.startswith(("--fail-under", "--min", "--threshold")) and _number(value):
        return any(_number(other.partition("=")[2]) >= _number(value) for other in made if other.startswith(flag))
    implied = ("--strict" in made and _STRICT.fullmatch(demand)) or (flag == "-W" and "-W=error" in made)
    return demand in made or bool(implied)


def _number(text: str) -> float:
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else 0


def _recombined(checks: list[Check]) -> Iterator[Check]:
    """Two checks that split the work between them (`-m slow` and `-m "not slow"`), as one."""
    present = set(checks)
    for check in checks:
        for limit in check.limits:
            opposite = re.sub(r"^(-[km]=)not \(?([^()]*)\)?$", r"\1\2", limit)
            opposite = re.sub(r"^unless ", "only if ", opposite)
            wanted = (check.tool, check.targets, check.trigger.stage, check.limits - {limit} | {opposite}, "")
            if opposite != limit and any(
                (o.tool, o.targets, o.trigger.stage, o.limits, o.muted) == wanted for o in present
            ):
                yield replace(check, limits=check.limits - {limit})
