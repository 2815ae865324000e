"""Check a linter's or type checker's claims against the real modules. Write the number of each that is wrong.

A claim says that a dotted name does not exist, or that a call of it does not fit. Nothing is called.
"""

import builtins
import contextlib
import importlib
import inspect
import json
import sys
import traceback
import types
from typing import Any

STANDARD_BUILTINS = set(vars(builtins))


def load(name: str) -> Any:
    """Import a module. If it raises part of the way, as on a missing variable, return what it had defined by then."""
    try:
        return importlib.import_module(name)
    except BaseException as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") == name:
                return types.SimpleNamespace(**frame.f_globals)
        raise


def find(dotted: str) -> Any:
    """Return what a dotted name stands for. Each part is an attribute of the one before, or a module to import."""
    so_far, *rest = dotted.split(".")
    found = load(so_far)
    for name in rest:
        so_far += f".{name}"
        found = getattr(found, name) if hasattr(found, name) else load(so_far)
    return found


def exists(dotted: str) -> bool:
    with contextlib.suppress(BaseException):
        find(dotted)
        return True
    return dotted.rpartition(".")[2] in vars(builtins).keys() - STANDARD_BUILTINS  # as gettext adds `_`


def decides_at_run_time(dotted: str, positional: int, keywords: "list[str]") -> bool:
    """Whether this is a fitting call of a class whose constructor takes any keyword, as pydantic's do.

    A checker only guesses which arguments such a class needs.
    """
    with contextlib.suppress(BaseException):
        found = find(dotted)
        if inspect.isclass(found) and inspect.isfunction(found.__init__):
            signature = inspect.signature(found.__init__)
            with_self = [None] * (1 + positional)
            signature.bind(*with_self, **dict.fromkeys(keywords))  # raises if the call does not fit
            return any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    return False


del sys.path[0]
with open(sys.argv[1], "w") as output:
    for number, claim in enumerate(json.load(sys.stdin)):
        sys.path.append(claim["folder"])
        for target, call in zip(claim["targets"], claim["calls"]):
            is_wrong = decides_at_run_time(target, *call) if call else exists(target)
            if is_wrong:
                print(number, file=output, flush=True)
