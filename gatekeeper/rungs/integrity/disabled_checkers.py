"""Finds out whether a change silenced the linter or the type checker, by running each with and without it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from gatekeeper.checkers import crashes, suppressions
from gatekeeper.checkers.checker import Checker
from gatekeeper.checkers.problem import introduced
from gatekeeper.checkers.suppressions import Suppression
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.canaries import Planted


def findings(context: Context) -> Iterator[Finding]:
    for checker, settings in ((context.linter, context.config.lint), (context.type_checker, context.config.mypy)):
        added = suppressions.added(context.layout, context.change, checker.suppressions)
        only_crashes = settings.block == "crashes"
        if settings.enabled:
            yield from _of_checker(context, checker, [found for found in added if found.blanket], only_crashes)
        for found in added:
            if only_crashes or not found.blanket:
                message = f"a new suppression for {checker.name}: {one_line(found.code)}"
                yield finding("integrity/suppression", message, found.path, found.line)
    if edited := [
        *tool_settings.differing(context.change.base, context.change.head, tool_settings.COVERAGE),
        *_pytest_files(context),
    ]:
        before, after = _coverage_floor(context.change.base), _coverage_floor(context.change.head)
        if after < before:
            yield finding("integrity/tool-off", f"the coverage floor fell from {before:g}% to {after:g}%", edited[0])


def _of_checker(context: Context, tool: Checker, blankets: list[Suppression], only_crashes: bool) -> Iterator[Finding]:
    change, head = context.change, context.change.head
    if (absent := tool.stands_in_for) and tool_settings.files(change.base, absent.settings_files):
        for path in tool_settings.differing(change.base, head, absent.settings_files):
            message = f"the settings of {absent.name} changed, and it is not installed here to show what they now miss"
            fix = f"install {absent.name} in the project's environment, or have a person approve this commit"
            yield finding("integrity/not-compared", message, path, fix=fix)
    edited, hiding = tool_settings.differing(change.base, head, tool.settings_files), tool.hiding_files()
    stubs = [path for path in hiding if path.endswith(".pyi")]
    edited += [path for path in hiding if path not in stubs]
    if not (edited or blankets or stubs):
        return
    sources = [path for path in context.layout.code.files if path.endswith(".py") and path + "i" not in head]
    where = sources if edited else [path for path in sources if path in {found.path for found in blankets}]
    unmuted = suppressions.without(head, blankets, tool.suppressions).taking(change.base, [*edited, *stubs])
    now, then = Planted.into(head, tool.canary, where), Planted.into(unmuted, tool.canary, where)
    try:
        seen_then = tool.problems(then.tree)
    except GateError:
        yield from _compared_with_the_base(context, tool, now, edited or stubs or where)
        return
    seen_now = tool.problems(now.tree)

    causes = [*edited, *(found.path for found in blankets), *stubs]
    hidden = Counter(p for p in seen_then if not then.is_plant(p)) - Counter(seen_now)
    reported = {(problem.path, problem.line, problem.code) for problem in seen_now}
    suspects = [
        problem
        for problem in hidden
        if (problem.path, problem.line, problem.code) not in reported
        and not tool.is_incidental(problem)
        # The base's settings may exempt a moved file by its old name. Its old lines hide nothing new.
        and (change.old_path(problem.path) == problem.path or problem.line in change.added_lines(problem.path))
    ]
    new = introduced(change, suspects, tool.problems(change.base)) if suspects else []
    for problem in sorted(crashes.among(tool, new)) if only_crashes else new:  # hiding a warning needs no approval
        silencers = [f"`{found.comment}`" for found in blankets if found.path == problem.path]
        by = name_some(silencers or [path for path in stubs if path[:-1] == problem.path] or causes)
        message = f"{by} hides this from {tool.name}: {problem.message} [{problem.code}]"
        yield finding("integrity/finding-hidden", message, problem.path, problem.line)

    caught, lost = now.caught(seen_now), then.caught(seen_then) - now.caught(seen_now)
    # A project's first settings choose what is checked; ours, which applied until then, were only a stand-in.
    first = not tool_settings.files(change.base, tool.settings_files)
    deaf = {path for path, _ in lost} - {path for path, _ in caught}
    deaf = {path for path in deaf if not first or context.layout.is_in_package(path)}
    if deaf:
        message = (
            f"{tool.name} no longer reports an error planted in {count(len(deaf), 'file')}: {name_some(sorted(deaf))}"
        )
        yield finding("integrity/tool-off", message, causes[0])
    elif edited and not first and (kinds := sorted({kind for _, kind in lost} - {kind for _, kind in caught})):
        yield finding("integrity/tool-off", f"{tool.name} no longer reports {name_some(kinds)} anywhere", causes[0])


def _compared_with_the_base(context: Context, tool: Checker, now: Planted, causes: list[str]) -> Iterator[Finding]:
    """For old settings that do not fit the new tree, as when they name a package that has moved."""
    change = context.change
    then = Planted.into(change.base, tool.canary, filter(change.base.__contains__, map(change.old_path, now.starts)))
    try:
        caught_then = {(change.renames.get(path, path), kind) for path, kind in then.caught(tool.problems(then.tree))}
    except GateError:
        return  # they never worked, so they caught nothing
    if lost := caught_then - now.caught(tool.problems(now.tree)):
        paths, kinds = name_some(sorted({path for path, _ in lost})), name_some(sorted({kind for _, kind in lost}))
        yield finding("integrity/tool-off", f"{tool.name} no longer reports {kinds} in {paths}", causes[0])


def _pytest_files(context: Context) -> list[str]:
    return tool_settings.differing(context.change.base, context.change.head, tool_settings.PYTEST)


def _coverage_floor(tree: Tree) -> float:
    """The command line's floor if there is one, else coverage's own. Neither counts if coverage is switched off."""
    options = " ".join(tool_settings.words(tool_settings.section(tree, tool_settings.PYTEST).get("addopts")))
    own = repr(tool_settings.section(tree, tool_settings.COVERAGE))
    found = re.search(r"--cov-fail-under[= ]([\d.]+)", options) or re.search(r"fail_under': '?(\d+(\.\d+)?)", own)
    measured = "--no-cov " not in options + " " and ("fail_under" in own or re.search(r"--cov(=| |$)", options))
    return float(found[1]) if found and measured else 0
