"""Chooses where copies go, so that a tool in a copy finds the same settings as it would in the checkout.

Pytest, ruff and others search every folder above the project for their settings.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from gatekeeper.errors import GateError

_SEARCHED_UPWARDS = (
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "conftest.py", ".env", ".ignore"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "ruff.toml", ".ruff.toml"),
    *("mypy.ini", ".mypy.ini", "pyrightconfig.json", "ty.toml", "pyrefly.toml"),
)


def settings_above(folder: Path) -> list[Path]:
    """The settings files in the folders that hold `folder`, nearest first."""
    return [parent / name for parent in folder.parents for name in _SEARCHED_UPWARDS if os.path.isfile(parent / name)]


def can_hold_copies(folder: Path, checkout: Path) -> bool:
    """Whether a copy below `folder` sees nothing above it that the checkout does not see."""
    return not folder.is_relative_to(checkout) and set(settings_above(folder / "copy")) <= set(settings_above(checkout))


def temporary_folders() -> list[Path]:
    """The usual places for temporary files, the user's choice first."""
    return [Path(place) for place in (tempfile.gettempdir(), "/tmp", "/var/tmp")]


def temporary_folder(checkout: Path) -> Path:
    """Make the run's temporary folder, in the first usual place that can hold copies."""
    places = [place.resolve() for place in temporary_folders()]
    for place in places:
        if can_hold_copies(place, checkout) and os.access(place, os.W_OK):
            return Path(tempfile.mkdtemp(prefix="gk-", dir=place))
    raise GateError(
        f"{places[0]} is inside the checkout or below another project's settings, so tools would run there with "
        "the wrong ones; set TMPDIR to an empty folder elsewhere"
    )


def mirror_settings(folder: Path, checkout: Path) -> Path:
    """Copy the settings that lie above the checkout into `folder`. Return where the checkout's copy belongs."""
    above = [path for path in settings_above(checkout) if os.access(path, os.R_OK)]
    top = above[-1].parent if above else checkout.parent
    place = folder / (checkout.relative_to(top) if checkout.name else "project")
    for stale in settings_above(place):
        if stale.is_relative_to(folder):
            stale.unlink()
    place.parent.mkdir(parents=True, exist_ok=True)
    for path in above:
        (folder / path.relative_to(top)).write_bytes(path.read_bytes())
    return place
