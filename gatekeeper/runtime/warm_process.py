"""Start a warm process: warm_process.py CONTROL_DESCRIPTOR. See `gatekeeper_runtime.warm`."""

import os
import sys

from gatekeeper_runtime import fixed_paths, paths  # type: ignore[import-not-found]
from gatekeeper_runtime.warm import SET_BY_PYTHON, preloading  # type: ignore[import-not-found]

SERVER = "gatekeeper_runtime.warm.server"
NEWEST_KNOWN = (3, 14)  # it relies on the inner workings of `import`, which a later Python may change

del sys.path[0]
if sys.implementation.name != "cpython" or sys.version_info[:2] > NEWEST_KNOWN:
    sys.exit("this Python is not known")
if any(paths.is_in_checkout(getattr(module, "__file__", None) or os.sep) for module in list(sys.modules.values())):
    sys.exit("the project's own code runs as Python starts")
with open("/proc/self/environ", "rb") as given:
    now = {name + b"=" + value for name, value in os.environb.items()}
    differences = now ^ set(filter(None, given.read().split(b"\0")))
if any(not each.startswith(f"{SET_BY_PYTHON}=".encode()) for each in differences):
    sys.exit("a .pth file or the like sets variables as Python starts, and would not do so again in a fork")
fixed_paths.wrap_file_functions()
preloading.watch_files()
preloading.preload([SERVER], (), ())  # so that what the server imports is hidden from a fork too
sys.modules[SERVER].serve(int(sys.argv[1]))
