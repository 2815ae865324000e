"""What a sealed trial may see. Its code is untrusted and its output is published, so it must find no secret."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from gatekeeper.trial.copy import FileSource
from gatekeeper.trial.interpreter import RUNTIME, Python

_VARIABLES = (
    *("PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "USER", "LOGNAME", "CI", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("LD_LIBRARY_PATH", "DYLD_*_PATH", "DJANGO_SETTINGS_MODULE", "DJANGO_CONFIGURATION", "GATEKEEPER_ORIGINS"),
    *("PYTHONPATH", "PYTHONHASHSEED", "PYTHONUTF8", "PYTHONWARNINGS", "PYTHONDONTWRITEBYTECODE"),
    *("PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"),
)
_BUILD_PRODUCT = re.compile(r"\.(py|so|so\.[\d.]+|dylib|mo)$|\.(egg|dist)-info/")


def variables(env: Mapping[str, str], also: Iterable[str]) -> dict[str, str]:
    """Any variable could hold a secret, so only those that Python and pytest need are kept."""
    patterns = (*_VARIABLES, *also)
    return {name: value for name, value in env.items() if any(fnmatchcase(name, each) for each in patterns)}


def build_products(ignored: Mapping[str, FileSource]) -> dict[str, FileSource]:
    """The ignored files that imports may need. The others, such as `.env`, are where secrets are kept."""
    return {path: source for path, source in ignored.items() if _BUILD_PRODUCT.search(path)}


def private_folders() -> list[Path]:
    """The user's home folder, and the folder where a CI runner keeps its credentials."""
    folders = [os.environ.get("HOME"), os.environ.get("RUNNER_TEMP")]
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        folders.append(pwd.getpwuid(os.getuid()).pw_dir)
    return [Path(folder) for folder in folders if folder and folder != "/"]


def needed_by(python: Python, checkout: Path) -> list[Path]:
    """What the interpreter reads, which may lie in a private folder. It imports the checkout's code from the copy."""
    prefixes = {Path(python.executable).parent.parent, Path(python.executable).resolve().parent.parent}
    parts = (prefix / name for prefix in prefixes for name in ("bin", "lib", "lib64", "pyvenv.cfg"))
    imported = (Path(entry) for entry in python.path if os.path.isabs(entry))
    return [RUNTIME, *parts, *(path for path in imported if not path.resolve().is_relative_to(checkout))]
