"""Run a module as `python -m` would, but never one from the checkout: run_tool.py MODULE [ARGUMENT...]."""

import gc
import os
import runpy
import sys

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
path, copy = list(sys.path), os.environ["GATEKEEPER_COPY"] + os.sep
checkout = [entry for entry in path if (entry + os.sep).startswith(copy)]
lent = os.environ.get("GATEKEEPER_LENT", "").split(os.pathsep)
sys.path[:] = [entry for entry in path if entry not in checkout] + [entry for entry in lent if entry]
del sys.argv[0]
gc.disable()  # the tool's own modules hold no garbage
__import__(sys.argv[0])
gc.freeze()
gc.enable()
sys.path.extend(checkout)
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
