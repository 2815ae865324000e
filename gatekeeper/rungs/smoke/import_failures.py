"""Decides whether a failed import is a mistake in the code, from what the process was seen to lack."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass

from gatekeeper.core.text import name_some, one_line
from gatekeeper.project.model import Project
from gatekeeper.rungs.smoke.generated import is_built
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.syntax.source import dotted

ANOTHER_PLATFORM = "another operating system"
_NAMES_THE_PLATFORM = {"sys.platform", "os.name", "platform.system", "platform.machine"}
# What the standard library has only on some systems.
_PLATFORM_NAMES = {
    "asyncio": ("ProactorEventLoop", "WindowsProactorEventLoopPolicy", "WindowsSelectorEventLoopPolicy"),
    "ctypes": ("windll", "oledll", "WinDLL", "OleDLL", "WINFUNCTYPE", "WinError", "HRESULT", "get_last_error"),
    "os": ("startfile", "add_dll_directory", "O_BINARY"),
    "select": ("kqueue", "kevent", "epoll"),
    "signal": ("SIGBREAK", "CTRL_C_EVENT", "CTRL_BREAK_EVENT"),
    "subprocess": ("STARTUPINFO", "CREATE_NO_WINDOW", "CREATE_NEW_CONSOLE", "CREATE_NEW_PROCESS_GROUP"),
}


@dataclass(frozen=True)
class Miss:
    """Something that the project's code asked for and did not get, although no exception need have said so."""

    kind: str  # "file", "package", "service" or "environment", which is a reading of all variables at once
    name: str
    path: str  # of the module that was being imported
    line: int


@dataclass(frozen=True)
class Failure:
    kinds: tuple[str, ...]  # the exception's class, then its bases
    message: str
    module: str = ""  # that is missing, or that lacks `name`
    name: str = ""
    in_standard_library: bool = False  # `module` is
    in_namespace: bool = False  # what is missing would be in a namespace package, which any distribution can add to
    path: str = ""  # of the innermost of the project's frames
    line: int = 0
    lines: tuple[int, ...] = ()  # of all the project's frames, outermost first
    outermost: str = ""  # the path of the first of them
    modules_started: int = 0  # how many of the project's began to run
    importing: str = ""  # the innermost of the project's modules whose top level was running
    importing_line: int = 0
    is_deliberate: bool = False  # the project's own `raise`, `assert` or `sys.exit`
    from_library: bool = False
    lacks: str = ""  # what the exception, or one that led to it, shows to be missing
    missing_file: str = ""
    variables: tuple[str, ...] = ()  # that were looked up and are not set
    misses: tuple[Miss, ...] = ()
    refused: tuple[str, ...] = ()  # the addresses that the sandbox refused during the whole run
    traceback: str = ""

    def __str__(self) -> str:
        message = re.sub(r" \((/|\S+\.py|unknown location)\S*\)| at 0x\w+", "", self.message)
        return one_line(f"{self.kinds[0]}: {message}")

    def comes_before(self, other: Failure) -> bool:
        """For two tries at one import: whether this one got less far."""
        if self.outermost == other.outermost:
            return self.lines < other.lines
        return self.modules_started < other.modules_started


def is_certain_mistake(subject: Subject, failure: Failure) -> bool:
    """Whether the code names what does not exist, which nothing from outside could change."""
    if {"NameError", "SyntaxError"} & {*failure.kinds}:
        return bool(failure.path) and not failure.lacks
    if not failure.module or _is_for_another_platform(failure):
        return False
    top, _, inner = failure.module.partition(".")
    missing = f"{failure.module}.{failure.name}" if failure.name else failure.module
    if top in subject.head.top_names | subject.base.top_names:
        is_declared = any(each.name == missing.replace(".", "-") for each in subject.head.dependencies)
        return not (is_built(subject.head, missing) or (failure.in_namespace and is_declared))
    return bool(inner or failure.name) and not (failure.in_namespace or failure.lacks)


def what_it_lacks(subject: Subject, side: Project, failure: Failure) -> str:
    """What the import needs from outside, apart from single variables. Empty if it was seen to lack nothing."""
    if is_certain_mistake(subject, failure):
        return ""
    if failure.missing_file in subject.base.tree and failure.missing_file not in side.tree:
        return ""
    if _is_for_another_platform(failure) or (failure.is_deliberate and _asks_for_the_platform(side, failure)):
        return ANOTHER_PLATFORM
    if failure.lacks:
        return failure.lacks
    if failure.module:
        return f"the module {failure.module}{f'.{failure.name}' if failure.name else ''}"
    if failure.refused and failure.from_library:
        return f"a connection to {name_some(list(failure.refused))}"
    lines = _lines_of_statement(side, failure.importing, failure.importing_line)
    for miss in reversed(failure.misses):
        in_this_statement = miss.path == failure.importing and miss.line in lines
        if miss.kind == "environment" and in_this_statement and failure.from_library:
            return "environment variables"
        is_blamed = failure.is_deliberate and (in_this_statement or posixpath.basename(miss.name) in failure.message)
        if miss.kind != "environment" and is_blamed and miss.name not in subject.touched:
            return f"the {miss.kind} {miss.name}"
    return ""


def _is_for_another_platform(failure: Failure) -> bool:
    if failure.name:
        return failure.name in _PLATFORM_NAMES.get(failure.module, ())
    return failure.in_standard_library and "." not in failure.module


def _statement_at(side: Project, path: str, line: int) -> ast.stmt | None:
    body = file.module.body if path in side.tree and (file := side.file(path)) else []
    return next((node for node in body if node.lineno <= line <= (node.end_lineno or 0)), None)


def _lines_of_statement(side: Project, path: str, line: int) -> Collection[int]:
    node = _statement_at(side, path, line)
    return range(node.lineno, (node.end_lineno or 0) + 1) if node else ()


def _asks_for_the_platform(side: Project, failure: Failure) -> bool:
    node = _statement_at(side, failure.path, failure.line)
    return isinstance(node, ast.If | ast.Assert) and bool(_NAMES_THE_PLATFORM & {*map(dotted, ast.walk(node.test))})
