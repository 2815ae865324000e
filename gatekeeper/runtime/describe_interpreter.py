"""Describe this interpreter as JSON. It also runs on a Python older than 3.9, so that its version can be reported."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import sysconfig

WANTED = ("mypy", "pytest", "django", "pytest_django")


def is_in_checkout(folder: str) -> bool:
    """Whether a folder is in the checkout. An environment inside the checkout is not part of it."""
    origins = [origin for origin in os.environ.get("GATEKEEPER_ORIGINS", "").split(os.pathsep) if origin]
    return not folder.startswith(sys.prefix) and any(f"{folder}/".startswith(f"{origin}/") for origin in origins)


def installed_versions(folders: list[str]) -> dict[str, str]:
    """Return each distribution's version, from the names of folders such as pytest-8.0.0.dist-info."""
    site_folders = [folder for folder in folders if folder.endswith("-packages") and os.path.isdir(folder)]
    versions = {}
    for entry in sorted(entry for folder in site_folders for entry in os.listdir(folder)):
        if entry.endswith(".dist-info"):
            name, _, version = entry[: -len(".dist-info")].partition("-")
            versions[name] = version
    return versions


del sys.path[0]
path = list(sys.path)
# A file in the checkout is not a tool just because an editable install makes it importable. The tool must be installed.
sys.path[:] = [folder for folder in path if not is_in_checkout(folder)]
distributions = installed_versions(path)
facts = {
    "executable": sys.executable,
    "version": sys.version_info[:3],
    "path": path,
    "modules": [name for name in WANTED if name in map(str.lower, distributions) or importlib.util.find_spec(name)],
    "distributions": distributions,
    "scripts": sysconfig.get_path("scripts"),
}
print(json.dumps(facts))
