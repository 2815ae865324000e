"""Describe this interpreter as JSON."""

import importlib.util
import json
import os
import sys
import sysconfig

WANTED = ("mypy", "pytest", "django", "pytest_django")

del sys.path[0]
origins = [origin for origin in os.environ.get("GATEKEEPER_ORIGINS", "").split(os.pathsep) if origin]
path = list(sys.path)
# A file in the checkout is not a tool just because an editable install makes it importable. The tool must be installed.
sys.path[:] = [p for p in path if p.startswith(sys.prefix) or not any((p + "/").startswith(o + "/") for o in origins)]
installed = [name for p in path if p.endswith("-packages") and os.path.isdir(p) for name in os.listdir(p)]
distributions = dict(name[:-10].partition("-")[::2] for name in sorted(installed) if name.endswith(".dist-info"))
facts = {
    "executable": sys.executable,
    "version": sys.version_info[:3],
    "path": path,
    "modules": [name for name in WANTED if name in map(str.lower, distributions) or importlib.util.find_spec(name)],
    "distributions": distributions,
    "scripts": sysconfig.get_path("scripts"),
}
print(json.dumps(facts))
