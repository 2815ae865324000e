"""In a fork, keeps each preloaded library out of sight until something imports it.

So `sys.modules` holds what it would in a new process, and a forgotten `import xml.dom` is still an error. When a
library is imported, what its first import depended on is checked again. If that differs, the fork gives up.
"""

from __future__ import annotations

import _imp
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from ..stand_in import original_of
from .library import LIBRARIES, Library, namespace_of, place_of
from .standard_library import CORRECTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn


class HiddenLibraries:
    """An import hook. Make it in the warm process, and call `hide` in each fork."""

    def __init__(self) -> None:
        self._hidden = {name: each for name, each in LIBRARIES.items() if sys.modules.get(name) is each.module}
        self._modules = dict(sys.modules)
        self._order = {name: position for position, name in enumerate(self._hidden)}
        self._members: dict[str, list[str]] = {}  # of each package: the modules that are attributes of it
        for name, library in self._hidden.items():
            package, _, last = name.rpartition(".")
            if package and namespace_of(sys.modules.get(package)).get(last) is library.module:
                self._members.setdefault(package, []).append(name)
        self._detached: set[str] = set()  # members that their packages lack for now
        self._usual_finders = list(sys.meta_path)

    def hide(self, give_up: Callable[[str], NoReturn]) -> None:
        """`give_up` is called with the name of a library that a new process might have imported otherwise."""
        self._give_up = give_up
        for name in self._hidden:
            del sys.modules[name]
        for package in self._members.keys() - self._hidden.keys():
            self._detach_members(package)
        sys.meta_path.insert(0, self)

    def go_ahead_of_pytest(self) -> None:
        """Keep pytest's import hook from loading its plugins again. It would, only to make their asserts say more."""
        self._usual_finders = list(sys.meta_path)
        sys.meta_path.remove(self)
        sys.meta_path.insert(0, self)
        for finder in sys.meta_path:
            # Otherwise pytest warns that it came too late for one of them, and a project may make that an error.
            getattr(finder, "_rewritten_names", {}).update(dict.fromkeys(self._hidden))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # Whoever only asks where a module is, as `importlib.util.find_spec` does, gets the usual answer.
        if name in self._hidden and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Python then makes an empty one, which `exec_module` replaces."""

    def exec_module(self, empty: Any) -> None:
        name = empty.__name__
        _imp.acquire_lock()
        try:
            del sys.modules[name]
            wanted = self._with_imports(name)
            for library in wanted:
                if not self._would_import_alike(library):
                    self._give_up(library.name)
            self._show(wanted)
            sys.modules[name] = self._modules[name]  # also if another thread has shown it in the meantime
        finally:
            _imp.release_lock()

    def _with_imports(self, name: str) -> list[Library]:
        found: set[str] = set()
        waiting = {name}
        while waiting := {each for each in waiting if each in self._hidden} - found:
            found |= waiting
            waiting = {imported for each in waiting for imported in self._hidden[each].imports}
        return [self._hidden[each] for each in sorted(found, key=self._order.__getitem__)]

    def _would_import_alike(self, library: Library) -> bool:
        name, modules = library.name, sys.modules
        is_replaced = name in modules or self._is_claimed_by_a_hook(name)
        if is_replaced or (library.place and library.place != place_of(PathFinder.find_spec(name))):
            return False
        in_sight = (each for each in library.imports if each not in self._hidden)
        borrowed = ((key, value) for key, value in library.borrowed.items() if key[0] not in self._hidden)
        return (
            all(modules.get(each) is self._modules.get(each) for each in in_sight)
            and not any(_is_patched(modules.get(source), member, value) for (source, member), value in borrowed)
            and all(os.environ.get(variable) == value for variable, value in library.variables.items())
            and not any(modules.get(each) or PathFinder.find_spec(each) for each in library.missing)
        )

    def _is_claimed_by_a_hook(self, name: str) -> bool:
        """Whether an import hook that was added in this fork would load the module itself, or forbid it."""
        for finder in sys.meta_path:
            if finder is PathFinder:
                break
            if finder not in self._usual_finders and hasattr(finder, "find_spec"):
                folders = namespace_of(self._modules.get(name.rpartition(".")[0])).get("__path__")
                try:
                    if finder.find_spec(name, folders):
                        return True
                except Exception:
                    return True
        return False

    def _show(self, libraries: list[Library]) -> None:
        for library in libraries:
            name = library.name
            del self._hidden[name]
            sys.modules[name] = library.module
            if name in self._detached:
                package, _, last = name.rpartition(".")
                namespace_of(self._modules[package])[last] = library.module
        for library in libraries:
            self._detach_members(library.name)
            if library.name in CORRECTIONS:
                CORRECTIONS[library.name](library.module)

    def _detach_members(self, package: str) -> None:
        for name in self._members.get(package, ()):
            if name in self._hidden:
                self._detached.add(name)
                namespace_of(self._modules[package]).pop(name.rpartition(".")[2], None)


def _is_patched(module: object, name: str, original: object) -> bool:
    """Our own patches do not count. They concern calls from the project's code, which no library makes."""
    value = original_of(namespace_of(module).get(name))
    return value is not original_of(original) and not str(getattr(value, "__module__", "")).startswith(
        "gatekeeper_runtime."
    )
