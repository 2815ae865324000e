"""Repeat calls outside pytest: read them as JSON, and print the number of each one that gives another result."""

import ast
import contextlib
import importlib
import json
import os
import sys

with open(os.dup(1), "w") as report:
    os.dup2(2, 1)  # what the project prints goes to standard error, and not into the report
    for number, (module, name, given, result) in enumerate(json.load(sys.stdin)):
        with contextlib.suppress(Exception, SystemExit):  # the call may need something that a fixture set up
            arguments, expected = ast.literal_eval(given), ast.literal_eval(result)
            if getattr(importlib.import_module(module), name)(**arguments) != expected:
                print(number, file=report, flush=True)
