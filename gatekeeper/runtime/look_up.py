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
    """A module that raises part of the way, as on a missing variable, still shows what it had defined by then."""
    try:
        return importlib.import_module(name)
    except BaseException as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") == name:
                return types.SimpleNamespace(**frame.f_globals)
        raise


def find(dotted: str) -> Any:
    first, *rest = dotted.split(".")
    found = load(first)
    for count, name in enumerate(rest):
        found = getattr(found, name) if hasattr(found, name) else load(".".join([first, *rest[: count + 1]]))
    return found


def exists(dotted: str) -> bool:
    with contextlib.suppress(BaseException):
        find(dotted)
        return True
    return dotted.rpartition(".")[2] in vars(builtins).keys() - STANDARD_BUILTINS  # as gettext adds `_`


def decides_at_run_time(dotted: str, positional: int, keywords: "list[str]") -> bool:
    """A class whose constructor takes any keyword, as pydantic's do. A checker only guesses what those need."""
    with contextlib.suppress(BaseException):
        found = find(dotted)
        if inspect.isclass(found) and inspect.isfunction(found.__init__):
            signature = inspect.signature(found.__init__)
            signature.bind(*range(1 + positional), **dict.fromkeys(keywords))
            return any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    return False


del sys.path[0]
with open(sys.argv[1], "w") as output:
    for number, claim in enumerate(json.load(sys.stdin)):
        sys.path.append(claim["folder"])
        for target, call in zip(claim["targets"], claim["calls"]):
            if decides_at_run_time(target, *call) if call else exists(target):
                print(number, file=output, flush=True)
