"""Notes what the project's code asks for while it is imported and does not get, although nothing need be raised."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from . import scripts
from .stand_in import wrap


class Misses:
    """Records what was asked for and not found, from the moment it is made. `script` is the file that imports."""

    def __init__(self, root: str, script: str) -> None:
        self.seen: list[dict[str, Any]] = []
        self.started: set[str] = set()  # the project's modules that began to run
        self._prefix = root + os.sep
        self._script = script
        scripts.on_unset_variable(lambda name: self._note("variable", os.fsdecode(name)))
        self._watch_listing_of_variables()
        wrap(os, "stat", self._stat)
        sys.addaudithook(self._on_audit_event)
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """As the last finder on `sys.meta_path`, this hears of each module that nothing has."""
        self._note("package", name)

    def _watch_listing_of_variables(self) -> None:
        environment: Any = type(os.environ)
        list_variables = environment.__iter__

        def watched_list(variables: Any) -> Any:
            self._note("environment", "")
            return list_variables(variables)

        environment.__iter__ = watched_list

    def _stat(self, stat: Callable[..., Any], /, path: Any, *args: Any, **options: Any) -> Any:
        try:
            return stat(path, *args, **options)
        except FileNotFoundError:
            self._note("file", os.fsdecode(path).removeprefix(self._prefix))
            raise

    def _on_audit_event(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "exec" and scripts.is_in_project(getattr(args[0], "co_filename", "")):
            self.started.add(args[0].co_filename)
        elif event == "socket.connect":  # the sandbox has no service to reach
            address = args[1]
            self._note("service", ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address))

    def _note(self, kind: str, name: str) -> None:
        """Record a miss, unless a library is being imported: libraries look for much that they can do without."""
        frame: Any = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            if kind == "package" and frame.f_code.co_name == "_find_and_load":
                return  # an ImportError will tell of it
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        if scripts.is_in_project(file) or file == self._script:
            path = file.removeprefix(self._prefix)
            self.seen.append({"kind": kind, "name": name, "path": path, "line": frame.f_lineno})
