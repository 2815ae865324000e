"""Runs a verifier that is a function as if it were a script: call_verifier.py MODULE:NAME PATH"""

import contextlib
import functools
import importlib
import inspect
import os
import sys
from pathlib import Path

CANNOT_RUN = 126  # as a shell says it


def main(reference: str, path: str) -> int:
    module, _, name = reference.partition(":")
    function = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    if not callable(function):
        print(f"{reference} is not a function")
        return CANNOT_RUN
    annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    takes_a_string = bool(annotations) and annotations[0] in (str, "str")
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            answer = function(path if takes_a_string else Path(path))
    except SystemExit:
        answer = "an exit"
    if not (isinstance(answer, (tuple, list)) and len(answer) == 2 and answer[0] in (True, False)):
        print(f"{reference} must return (accepted, reason), not {answer!r:.80}")
        return CANNOT_RUN
    accepted, reason = answer
    print(reason or "")
    return 0 if accepted else 1


if __name__ == "__main__":
    del sys.path[0]
    sys.exit(main(*sys.argv[1:]))
