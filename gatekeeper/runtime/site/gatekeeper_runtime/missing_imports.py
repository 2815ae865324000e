"""Lets one side's tests load on the other side's code, where some of the names that they import do not exist."""

from __future__ import annotations

import builtins
import sys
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
    real = builtins.__import__

    def tolerant_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        scope, local, wanted = globals, locals, fromlist  # callers use __import__'s own names for these
        if not scope or scope is not local or scope.get("__file__") not in test_files or _is_guarded():
            return real(name, scope, local, wanted, level)
        stand_in = type(sys)(name)
        try:
            module = real(name, scope, local, wanted, level)
        except ImportError as error:
            vars(stand_in).update(dict.fromkeys(wanted or (), _Missing(error)))
            return stand_in if wanted else sys.modules.get(name.partition(".")[0], _Missing(error))
        absent = [part for part in wanted or () if part != "*" and not hasattr(module, part)]
        for part in wanted if absent else ():
            gone = _Missing(ImportError(f"cannot import name {part!r} from {name!r}"))
            setattr(stand_in, part, getattr(module, part, gone))
        return stand_in if absent else module

    builtins.__import__ = tolerant_import


def _is_guarded() -> bool:
    """Whether the import is indented, as inside `try`. Then the test module handles a failure itself."""
    import linecache

    frame = sys._getframe(2)
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)[:1].isspace()
