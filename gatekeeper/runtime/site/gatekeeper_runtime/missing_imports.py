"""Lets one side's tests load on the other side's code, where some of the names that they import do not exist."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any


class _Missing:
    """Stands for a name that could not be imported, and raises that error when it is used."""

    def __init__(self, error: ImportError) -> None:
        self._error = error

    def _raise(self, *_args: object, **_more: object) -> Any:
        raise ImportError(str(self._error))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("pytestmark", "hypothesis", "is_hypothesis_test"):  # pytest looks for these
            raise AttributeError(name)
        return self._raise()

    def __repr__(self) -> str:
        return "missing"

    __call__ = __getitem__ = __iter__ = __eq__ = __instancecheck__ = __add__ = __radd__ = __mul__ = __rmul__ = _raise
    __hash__ = object.__hash__


def tolerate(test_files: set[str]) -> None:
    """From now on, a name that these files cannot import fails only the tests that use it."""
    real_import = builtins.__import__

    # Callers may pass these by the names that `__import__` gives them.
    def tolerant_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        is_at_top_of_test_file = globals and globals is locals and globals.get("__file__") in test_files
        if not is_at_top_of_test_file or _is_guarded():
            return real_import(name, globals, locals, fromlist, level)
        try:
            module = real_import(name, globals, locals, fromlist, level)
        except ImportError as error:
            return _in_place_of_missing_module(name, fromlist or (), error)
        return _with_missing_names(module, name, fromlist or ())

    builtins.__import__ = tolerant_import


def _in_place_of_missing_module(name: str, wanted: Sequence[str], error: ImportError) -> Any:
    """Return what an import of a missing module gives. `wanted` are the names in a `from` import."""
    if not wanted:
        return sys.modules.get(name.partition(".")[0], _Missing(error))  # `import a.b` binds `a`
    stand_in = ModuleType(name)
    vars(stand_in).update(dict.fromkeys(wanted, _Missing(error)))
    return stand_in


def _with_missing_names(module: ModuleType, name: str, wanted: Sequence[str]) -> ModuleType:
    """Return the module if it has all the `wanted` names, and else a stand-in with a `_Missing` for each absent one."""
    if all(part == "*" or hasattr(module, part) for part in wanted):
        return module
    stand_in = ModuleType(name)
    for part in wanted:
        missing = _Missing(ImportError(f"cannot import name {part!r} from {name!r}"))
        setattr(stand_in, part, getattr(module, part, missing))
    return stand_in


def _is_guarded() -> bool:
    """Whether the import is indented, as inside `try`. Then the test module handles a failure itself."""
    import linecache

    frame = sys._getframe(2)  # above this function and `tolerant_import`
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)[:1].isspace()
