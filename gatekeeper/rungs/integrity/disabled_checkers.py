"""Finds out whether a change silenced the linter or the type checker, by running each with and without it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gatekeeper.checkers import crashes, suppressions
from gatekeeper.checkers.checker import Checker
from gatekeeper.checkers.problem import Problem, introduced
from gatekeeper.checkers.suppressions import Suppression
from gatekeeper.core.settings import StaticCheck
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo import tool_settings
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.canaries import Planted
from gatekeeper.syntax.changes import ParsedChange


@dataclass(frozen=True)
class _Silencers:
    """What the change wrote that can keep a tool from reporting something."""

    settings: list[str]  # paths, with those of files such as .ignore
    blankets: list[Suppression]  # comments that name no code, or that cover a whole file
    stubs: list[str]  # a type checker reads a .pyi file in place of its module

    @classmethod
    def of(cls, change: Change, tool: Checker, added: list[Suppression]) -> _Silencers:
        hiding = tool.hiding_files()
        settings = tool_settings.differing(change.base, change.head, tool.settings_files)
        return cls(
            settings=[*settings, *(path for path in hiding if not path.endswith(".pyi"))],
            blankets=[each for each in added if each.blanket],
            stubs=[path for path in hiding if path.endswith(".pyi")],
        )

    @property
    def paths(self) -> list[str]:
        return [*self.settings, *(each.path for each in self.blankets), *self.stubs]

    def likeliest_for(self, problem: Problem) -> list[str]:
        """Name the silencers that most likely hide the problem: its file's comments, or else its stub, or else all."""
        comments = [f"`{each.comment}`" for each in self.blankets if each.path == problem.path]
        return comments or [stub for stub in self.stubs if stub == _stub_of(problem.path)] or self.paths


def findings(code: ParsedChange, tool: Checker, settings: StaticCheck) -> Iterator[Finding]:
    """Report new suppressions, and what the change's settings, blanket comments and stubs hide from the tool."""
    added = suppressions.added(code.layout, code.change, tool.suppressions)
    only_crashes = settings.block == "crashes"
    if settings.enabled:
        yield from _settings_of_an_absent_tool(code.change, tool)
        silencers = _Silencers.of(code.change, tool, added)
        if silencers.paths:
            yield from _compare(code, tool, silencers, only_crashes)
    for each in added:
        if only_crashes or not each.blanket:
            message = f"a new suppression for {tool.name}: {one_line(each.code)}"
            yield finding("integrity/suppression", message, each.path, each.line)


def _settings_of_an_absent_tool(change: Change, tool: Checker) -> Iterator[Finding]:
    """Report changed settings of the project's own checker, where it is not installed and `tool` runs in its place."""
    absent = tool.stands_in_for
    if absent and tool_settings.files(change.base, absent.settings_files):
        for path in tool_settings.differing(change.base, change.head, absent.settings_files):
            message = f"the settings of {absent.name} changed, and it is not installed here to show what they now miss"
            fix = f"install {absent.name} in the project's environment, or have a person approve this commit"
            yield finding("integrity/not-compared", message, path, fix=fix)


def _compare(code: ParsedChange, tool: Checker, silencers: _Silencers, only_crashes: bool) -> Iterator[Finding]:
    """Run the tool on the head with and without the silencers, with a canary in each file that they may affect."""
    change, head = code.change, code.change.head
    sources = [path for path in code.layout.code.files if path.endswith(".py") and _stub_of(path) not in head]
    commented = {each.path for each in silencers.blankets}
    affected = sources if silencers.settings else [path for path in sources if path in commented]
    without_comments = suppressions.without(head, silencers.blankets, tool.suppressions)
    without_silencers = without_comments.taking(change.base, [*silencers.settings, *silencers.stubs])
    silenced = Planted.into(head, tool.canary, affected)
    unsilenced = Planted.into(without_silencers, tool.canary, affected)
    try:
        seen_unsilenced = tool.problems(unsilenced.tree)
    except GateError:
        cause = (silencers.settings or silencers.stubs or affected)[0]
        yield from _compare_with_the_base(change, tool, silenced, cause)
        return
    seen_silenced = tool.problems(silenced.tree)

    real_problems = [each for each in seen_unsilenced if not unsilenced.is_plant(each)]
    hidden = _hidden_problems(change, tool, real_problems, seen_silenced)
    new = introduced(change, hidden, tool.problems(change.base)) if hidden else []
    for problem in sorted(crashes.among(tool, new)) if only_crashes else new:  # hiding a warning needs no approval
        by = name_some(silencers.likeliest_for(problem))
        message = f"{by} hides this from {tool.name}: {problem.message} [{problem.code}]"
        yield finding("integrity/finding-hidden", message, problem.path, problem.line)
    yield from _missed_canaries(
        code, tool, silencers, unsilenced.caught(seen_unsilenced), silenced.caught(seen_silenced)
    )


def _hidden_problems(
    change: Change, tool: Checker, unsilenced: Sequence[Problem], silenced: Sequence[Problem]
) -> list[Problem]:
    """Return the problems that the tool reports only without the silencers."""
    reported = {(problem.path, problem.line, problem.code) for problem in silenced}

    def is_old_line_of_a_moved_file(problem: Problem) -> bool:
        """Whether the line only moved with its file, which the base's settings may exempt under its old name."""
        return change.old_path(problem.path) != problem.path and problem.line not in change.added_lines(problem.path)

    return [
        problem
        for problem in Counter(unsilenced) - Counter(silenced)
        if (problem.path, problem.line, problem.code) not in reported
        and not tool.is_incidental(problem)
        and not is_old_line_of_a_moved_file(problem)
    ]


def _missed_canaries(
    code: ParsedChange,
    tool: Checker,
    silencers: _Silencers,
    unsilenced: set[tuple[str, str]],
    silenced: set[tuple[str, str]],
) -> Iterator[Finding]:
    """Report the files, or else the kinds of error, in which the tool notices a canary only without the silencers.

    `unsilenced` and `silenced` hold a (path, kind of error) for each canary that the tool reported.
    """
    files_now_missed = {path for path, _ in unsilenced} - {path for path, _ in silenced}
    lost_kinds = {kind for _, kind in unsilenced} - {kind for _, kind in silenced}
    # A project's first settings choose what is checked; ours, which applied until then, were only a stand-in.
    had_settings = bool(tool_settings.files(code.change.base, tool.settings_files))
    if missed := sorted(path for path in files_now_missed if had_settings or code.layout.is_in_package(path)):
        message = f"{tool.name} no longer reports an error planted in {count(len(missed), 'file')}: {name_some(missed)}"
        yield finding("integrity/tool-off", message, silencers.paths[0])
    elif silencers.settings and had_settings and lost_kinds:
        message = f"{tool.name} no longer reports {name_some(sorted(lost_kinds))} anywhere"
        yield finding("integrity/tool-off", message, silencers.paths[0])


def _compare_with_the_base(change: Change, tool: Checker, now: Planted, cause: str) -> Iterator[Finding]:
    """Report the canaries that the tool catches in the base's own tree, and misses in the head's.

    This is for old settings that cannot run on the new tree, as when they name a package that has moved.
    """
    old_paths = [path for path in map(change.old_path, now.last_own_line) if path in change.base]
    then = Planted.into(change.base, tool.canary, old_paths)
    try:
        caught_then = {(change.renames.get(path, path), kind) for path, kind in then.caught(tool.problems(then.tree))}
    except GateError:
        return  # they never worked, so they caught nothing
    if lost := caught_then - now.caught(tool.problems(now.tree)):
        paths, kinds = name_some(sorted({path for path, _ in lost})), name_some(sorted({kind for _, kind in lost}))
        yield finding("integrity/tool-off", f"{tool.name} no longer reports {kinds} in {paths}", cause)


def _stub_of(module_path: str) -> str:
    return module_path.removesuffix(".py") + ".pyi"


def lowered_coverage_floor(change: Change) -> Iterator[Finding]:
    edited = [
        *tool_settings.differing(change.base, change.head, tool_settings.COVERAGE),
        *tool_settings.differing(change.base, change.head, tool_settings.PYTEST),
    ]
    if edited:
        before, after = _coverage_floor(change.base), _coverage_floor(change.head)
        if after < before:
            yield finding("integrity/tool-off", f"the coverage floor fell from {before:g}% to {after:g}%", edited[0])


def _coverage_floor(tree: Tree) -> float:
    """Return the floor in pytest's options, or else the one in coverage's settings. 0 if none is enforced."""
    options = " ".join(tool_settings.words(tool_settings.section(tree, tool_settings.PYTEST).get("addopts")))
    own_settings = repr(tool_settings.section(tree, tool_settings.COVERAGE))
    in_options = re.search(r"--cov-fail-under[= ]([\d.]+)", options)
    floor = in_options or re.search(r"fail_under': '?(\d+(\.\d+)?)", own_settings)
    is_switched_on = "fail_under" in own_settings or re.search(r"--cov(=| |$)", options)
    is_switched_off = "--no-cov" in options.split()
    return float(floor[1]) if floor and is_switched_on and not is_switched_off else 0
