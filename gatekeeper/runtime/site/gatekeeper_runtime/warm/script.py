"""Runs a script in a fork, from start to exit, as `python SCRIPT` would."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any, NoReturn

from .library import LIBRARIES

_FAILED, _COULD_NOT_FLUSH = 1, 120  # Python's own exit codes


def run(args: list[str], exit_process: Callable[[int], NoReturn]) -> NoReturn:
    """`exit_process` is the C library's `exit`, which flushes what compiled code has printed."""
    inherited = {*sys.modules, *LIBRARIES} - {"__main__"}
    code = _execute(args)
    if threading := sys.modules.get("threading"):
        threading._shutdown()  # waits for the threads that are no daemons
    atexit._run_exitfuncs()
    # Python would now free every object, and so copy all the memory that the fork shares. Only its own need that.
    for name in sys.modules.keys() - inherited:
        del sys.modules[name]
    gc.collect()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            code = _COULD_NOT_FLUSH
    exit_process(code)


def _execute(args: list[str]) -> int:
    """Returns the exit code."""
    sys.argv[:] = args
    getattr(sys, "orig_argv", [])[1:] = args
    script = args[0]
    if not (os.environ.get("PYTHONSAFEPATH") and sys.version_info >= (3, 11)):
        sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    main = sys.modules["__main__"] = type(sys)("__main__")
    loader = SourceFileLoader("__main__", script)
    vars(main).update(__file__=script, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    try:
        exec(compile(loader.get_data(script), script, "exec", dont_inherit=True), vars(main))
    except SystemExit as error:
        return _exit_code(error.code)
    except BaseException as error:
        in_the_script = error.__traceback__ and error.__traceback__.tb_next
        try:
            sys.excepthook(type(error), error.with_traceback(in_the_script), in_the_script)
        except SystemExit as from_the_hook:
            return _exit_code(from_the_hook.code)
        return _FAILED
    return 0


def _exit_code(argument: Any) -> int:
    if argument is None or isinstance(argument, int):
        return (argument or 0) & 0xFF
    with contextlib.suppress(Exception):
        print(argument, file=sys.stderr)
    return _FAILED
