"""Start a warm process: warm_process.py CONTROL_DESCRIPTOR. Each of its forks then runs a script, as Python would."""

import builtins
import os
import sys
from importlib.machinery import SourceFileLoader

from gatekeeper_runtime import fixed_paths, paths, startup  # type: ignore[import-not-found]
from gatekeeper_runtime.warm import preloading  # type: ignore[import-not-found]

SERVER = "gatekeeper_runtime.warm.server"


def become(request: dict) -> "tuple[bytes, dict]":  # type: ignore[type-arg]
    """Make this fork like a process that has just started. Returns its script's text, and the script's variables."""
    startup.join_trial()
    script = request["args"][0]
    sys.argv[:] = request["args"]
    if not (os.environ.get("PYTHONSAFEPATH") and sys.version_info >= (3, 11)):
        sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    main = sys.modules["__main__"] = type(sys)("__main__")
    loader = SourceFileLoader("__main__", script)
    vars(main).update(__file__=script, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    return loader.get_data(script), vars(main)


del sys.path[0]
if any(paths.is_in_checkout(getattr(module, "__file__", None) or os.sep) for module in list(sys.modules.values())):
    sys.exit("the project's own code runs as Python starts")
fixed_paths.wrap_file_functions()
preloading.watch_files()
preloading.preload([SERVER], (), ())
this_module = sys.modules["__main__"]  # kept, since a fork puts another in its place
request = sys.modules[SERVER].serve(int(sys.argv[1]))
try:
    text, variables = become(request)
    exec(compile(text, sys.argv[0], "exec", dont_inherit=True), variables)
except Exception as error:
    below_this_file = error.__traceback__ and error.__traceback__.tb_next
    sys.excepthook(type(error), error.with_traceback(below_this_file), below_this_file)
    sys.exit(1)
