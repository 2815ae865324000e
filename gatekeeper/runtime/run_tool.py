"""Run a module as `python -m` would: run_tool.py MODULE [ARGUMENT...].

The checkout is searched last, so that a file in it cannot pose as the tool. It supplies the tool, or a library that the
tool needs, only where that is the project itself, in an editable install.
"""

import gc
import os
import runpy
import sys

path = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
copy = os.environ["GATEKEEPER_COPY"] + os.sep
checkout = [entry for entry in path if (entry + os.sep).startswith(copy)]
lent = [entry for entry in os.environ.get("GATEKEEPER_LENT", "").split(os.pathsep) if entry]
sys.path[:] = [entry for entry in path if entry not in checkout] + lent + checkout
del sys.argv[0]
gc.disable()  # the tool's own modules hold no garbage
__import__(sys.argv[0])
gc.freeze()
gc.enable()
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
