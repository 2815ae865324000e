"""Puts a mutant into code that is already imported, which costs far less than a new process."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator
from types import CodeType, FunctionType

from . import recorder
from .recorder import ROOT


class LiveCode:
    """The project's functions that exist at the moment when this is made."""

    def __init__(self) -> None:
        self._functions: dict[str, list[FunctionType]] = {}  # by file
        for thing in gc.get_objects():
            if type(thing) is FunctionType and thing.__code__.co_filename.startswith(ROOT):
                self._functions.setdefault(os.path.normpath(thing.__code__.co_filename), []).append(thing)

    def swap(self, file: str, text: str, first: int, last: int) -> bool:
        """Give the functions defined on these lines the code in `text`. False if only a new import can do that.

        If `first` is 0, `text` is an assignment at the top of the module.
        """
        if first == 0:
            _assign_anew(file, text)
            return True
        in_file = self._functions.get(file, [])
        on_these_lines = [function for function in in_file if first <= function.__code__.co_firstlineno <= last]
        try:
            _replace_code(on_these_lines, compile(text, file, "exec", dont_inherit=True))
        except (SyntaxError, ValueError):
            return False
        is_not_imported_yet = not in_file  # then it will be read from the altered file
        return bool(on_these_lines) or is_not_imported_yet


def _replace_code(functions: list[FunctionType], module: CodeType) -> None:
    by_name_and_line: dict[tuple[str, int], list[CodeType]] = {}
    for code in _nested_code(module):
        by_name_and_line.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    for function in functions:
        matches = by_name_and_line.get((function.__code__.co_name, function.__code__.co_firstlineno), [])
        if len(matches) == 1:  # two lambdas on one line cannot be told apart
            function.__code__ = matches[0]


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested_code(inner)


def _assign_anew(file: str, statement: str) -> None:
    """Run a module's assignment again, and hand its value to the modules that imported the name."""
    modules = recorder.project_modules()
    namespace = modules.get(file[len(ROOT) :], {})
    before = dict(namespace)
    with contextlib.suppress(Exception):
        exec(statement, namespace)
    reassigned = [name for name in before if namespace[name] is not before[name]]
    for name in reassigned:
        for other in modules.values():
            if other.get(name) is before[name]:
                other[name] = namespace[name]
