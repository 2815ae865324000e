"""The gate as a pre-commit hook."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def leave_hook_environment() -> None:
    """pre-commit activates the hook's own environment, which lacks the project's packages. Go back to the user's."""
    own = Path(sys.prefix).resolve()
    if not any(own.glob(".install_state_v*")):  # pre-commit's mark on an environment that it made
        return
    folders = [entry for entry in os.get_exec_path() if Path(entry).parent.resolve() != own]
    os.environ["PATH"] = os.pathsep.join(folders)
    os.environ.pop("VIRTUAL_ENV", None)
    # An activated environment is first on the path, but for git's own folder, which git puts before it.
    for folder in folders[:2]:
        if (Path(folder).parent / "pyvenv.cfg").is_file():
            os.environ["VIRTUAL_ENV"] = str(Path(folder).parent)
            return
