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
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.syntax.source import dotted

ANOTHER_PLATFORM = "another operating system"
_ASK_FOR_THE_PLATFORM = {"sys.platform", "os.name", "platform.system", "platform.machine"}
_DIFFERS_BETWEEN_RUNS = re.compile(r" \((/|\S+\.py|unknown location)\S*\)| at 0x\w+")  # a path, or an object's address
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
    """Why an import failed, as the runtime's `import_errors` describes it."""

    kinds: tuple[str, ...]  # the exception's class, then its bases
    message: str
    module: str = ""  # that is missing, or that lacks `name`
    name: str = ""
    in_standard_library: bool = False  # `module` belongs to it, on this platform or another
    in_namespace: bool = False  # what is missing would be in a namespace package, which any distribution can add to
    path: str = ""  # of the innermost of the project's frames
    line: int = 0
    lines: tuple[int, ...] = ()  # of all the project's frames, outermost first
    outermost: str = ""  # the path of the first of them
    modules_started: int = 0  # how many of the project's began to run
    importing: str = ""  # the innermost of the project's modules whose top level was running
    importing_line: int = 0
    is_deliberate: bool = False  # the project's own `raise`, `assert` or `sys.exit`
    from_library: bool = False  # a library raised it, or defines its class
    library: str = ""  # the installed package that raised it, if one did
    lacks: str = ""  # what the exception, or one that led to it, shows to be missing
    missing_file: str = ""
    variables: tuple[str, ...] = ()  # that were looked up and are not set
    misses: tuple[Miss, ...] = ()
    refused: tuple[str, ...] = ()  # the addresses that the sandbox refused during the whole run
    traceback: str = ""

    def __str__(self) -> str:
        return one_line(f"{self.kinds[0]}: {_DIFFERS_BETWEEN_RUNS.sub('', self.message)}")

    @property
    def missing(self) -> str:
        """The dotted name that could not be imported."""
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def variables_in_message(self) -> list[str]:
        return [name for name in self.variables if name in self.message]

    def comes_before(self, other: Failure) -> bool:
        """Whether this try at an import got less far than `other`, which is another try at the same import."""
        if self.outermost == other.outermost:
            return self.lines < other.lines
        return self.modules_started < other.modules_started


def is_certain_mistake(change: ProjectChange, failure: Failure) -> bool:
    """Whether the code names what does not exist, which nothing from outside could change."""
    if "NameError" in failure.kinds or "SyntaxError" in failure.kinds:
        return bool(failure.path) and not failure.lacks
    if not failure.module or _names_another_platforms_code(failure):
        return False
    top = failure.module.partition(".")[0]
    if top in change.head.top_names or top in change.base.top_names:
        is_declared = any(each.name == failure.missing.replace(".", "-") for each in change.head.dependencies)
        comes_from_a_dependency = failure.in_namespace and is_declared
        return not (is_built(change.head, failure.missing) or comes_from_a_dependency)
    library_is_installed = failure.missing != top  # and only a part of it is missing
    return library_is_installed and not (failure.in_namespace or failure.lacks)


def what_it_lacks(change: ProjectChange, side: Project, failure: Failure) -> str:
    """What the import needs from outside, apart from single variables. Empty if it was seen to lack nothing."""
    file_was_removed = failure.missing_file in change.base.tree and failure.missing_file not in side.tree
    if file_was_removed or is_certain_mistake(change, failure):
        return ""
    if _names_another_platforms_code(failure) or (failure.is_deliberate and _asks_for_the_platform(side, failure)):
        return ANOTHER_PLATFORM
    if failure.lacks:
        return failure.lacks
    if failure.module:
        return f"the module {failure.missing}"
    if failure.refused and failure.from_library:
        return f"a connection to {name_some(list(failure.refused))}"
    return _miss_to_blame(change, side, failure)


def _miss_to_blame(change: ProjectChange, side: Project, failure: Failure) -> str:
    """Return, in words, the latest `Miss` that can explain the failure, or "".

    It must have happened in the failing statement, or be named in the error's message.
    """
    lines = _lines_of_statement(side, failure.importing, failure.importing_line)
    for miss in reversed(failure.misses):
        in_this_statement = miss.path == failure.importing and miss.line in lines
        if miss.kind == "environment":
            if in_this_statement and failure.from_library:  # as when pydantic reads settings
                return "environment variables"
        elif failure.is_deliberate and miss.name not in change.touched:
            is_in_message = posixpath.basename(miss.name) in failure.message
            if in_this_statement or is_in_message:
                return f"the {miss.kind} {miss.name}"
    return ""


def _names_another_platforms_code(failure: Failure) -> bool:
    if failure.name:
        return failure.name in _PLATFORM_NAMES.get(failure.module, ())
    return failure.in_standard_library and "." not in failure.module


def _statement_at(side: Project, path: str, line: int) -> ast.stmt | None:
    """Return the module's top-level statement that contains this line."""
    file = side.file(path)
    body = file.module.body if file else []
    return next((node for node in body if node.lineno <= line <= (node.end_lineno or 0)), None)


def _lines_of_statement(side: Project, path: str, line: int) -> Collection[int]:
    node = _statement_at(side, path, line)
    return range(node.lineno, (node.end_lineno or 0) + 1) if node else ()


def _asks_for_the_platform(side: Project, failure: Failure) -> bool:
    node = _statement_at(side, failure.path, failure.line)
    if not isinstance(node, ast.If | ast.Assert):
        return False
    return any(dotted(part) in _ASK_FOR_THE_PLATFORM for part in ast.walk(node.test))
