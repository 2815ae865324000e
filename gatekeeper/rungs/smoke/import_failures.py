"""Decides whether a failed import is a mistake in the code, or only needs something that the sandbox lacks."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass
from enum import Enum

from gatekeeper.core.text import one_line
from gatekeeper.rungs.smoke.project import Project

_MISTAKES = {"ImportError", "NameError", "AttributeError", "TypeError", "SyntaxError"}
_NEEDS_SOMETHING = re.compile(
    r"SystemExit|OSError|EOFError|ValidationError|ImproperlyConfigured|AppRegistryNotReady|OperationalError|NoneType"
    r"|(?i:environ|env var|getenv|settings?\b|api.?key|credential|connect|display|app(lication)? context)"
    r"|\b[A-Z]+(_[A-Z]+)+\b.* (set|required|missing)|(?i:missing|set) .*\b[A-Z]+(_[A-Z]+)+\b"
)
_PLATFORM_MODULES = re.compile(
    r"winreg|msvcrt|winsound|_winapi|_overlapped|nt|fcntl|termios|pwd|grp"
    r"|win32\w*|pywin\w*|pythoncom|AppKit|Foundation|objc|Quartz"
)
_PLATFORM_NAMES = re.compile(
    r"(?i)(?=.*'(ctypes|os|signal|socket|subprocess|asyncio|select)').*(win|startfile|proactor|kqueue|CREATE_|SIGBREAK)"
)
_NAMESPACES = ("google", "azure", "opentelemetry")  # each part of these is a distribution of its own


class Cause(Enum):
    MISTAKE = "wrong wherever it runs"
    PLATFORM = "the module is for another operating system"
    ENVIRONMENT = "it needs a package, a setting or a service"
    UNKNOWN = "any other exception"


@dataclass(frozen=True)
class Failure:
    kinds: tuple[str, ...]  # the exception's class, then its bases
    message: str
    module: str = ""  # that an ImportError names
    path: str = ""  # of the innermost of the project's frames
    line: int = 0
    statement: str = ""
    in_library: bool = False  # the innermost frame of all is not the project's
    traceback: str = ""

    def __str__(self) -> str:
        message = re.sub(r" \((/|\S+\.py|unknown location)\S*\)", "", self.message)
        return one_line(f"{self.kinds[0]}: {message}")

    def cause(self, project: Project, own_names: Container[str]) -> Cause:
        """`own_names` are the project's top-level modules, on either side of the change."""
        is_deliberate = self.statement.startswith(("raise", "assert"))
        names_platform = re.search(r"(?i)platform|windows|win32|macos|darwin", self.message + self.statement)
        is_platforms = _PLATFORM_MODULES.fullmatch(self.module.partition(".")[0]) or _PLATFORM_NAMES.match(self.message)
        if is_platforms or (is_deliberate and names_platform):
            return Cause.PLATFORM
        if self.in_library and self.statement.startswith(("import ", "from ")):
            return Cause.ENVIRONMENT  # the library itself does not load
        if "ImportError" in self.kinds:
            return Cause.MISTAKE if self._names_what_does_not_exist(project, own_names) else Cause.ENVIRONMENT
        if "NameError" in self.kinds or ("AttributeError" in self.kinds and "NoneType" not in self.message):
            return Cause.MISTAKE
        if _NEEDS_SOMETHING.search(f"{self.kinds} {self} {self.statement}"):
            return Cause.ENVIRONMENT
        return Cause.UNKNOWN if is_deliberate or _MISTAKES.isdisjoint(self.kinds) else Cause.MISTAKE

    def _names_what_does_not_exist(self, project: Project, own_names: Container[str]) -> bool:
        top, _, inner = self.module.partition(".")
        if "ModuleNotFoundError" in self.kinds:
            return not _is_built(project, self.module) if top in own_names else bool(inner) and top not in _NAMESPACES
        if name := re.match(r"cannot import name '(\w+)'", self.message):
            is_namespace = "unknown location" in self.message and top not in own_names
            return not (is_namespace or _is_built(project, f"{self.module}.{name[1]}"))
        return False


def _is_built(project: Project, module: str) -> bool:
    """Whether a build makes this module of the project's, so that it need not be in the tree."""
    name = module.rpartition(".")[2]
    is_generated = name.endswith(("_pb2", "_pb2_grpc")) or (
        "version" in name and f"{name}.py" in project.tree.text("pyproject.toml") + project.tree.text("setup.py")
    )
    in_other_language = re.compile(rf"(^|/){re.escape(name)}\.(pyi|pyx|c|cpp|rs)$")
    is_extension = (
        any(map(in_other_language.search, project.tree.files))
        or f'{module}"' in project.tree.text("pyproject.toml").partition("maturin")[2]
    )
    return module not in project.modules and (is_generated or is_extension)
