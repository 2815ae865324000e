"""A program that an experiment runs in place of the tests, described as a value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gatekeeper.trial.interpreter import RUNTIME, Python

# The copy's place is not known beforehand. These stand for it in a command's arguments and variables; no real path or
# argument can hold a NUL character.
ROOT = "\0root"  # the project's folder in the copy
SPARE = "\0spare"  # an empty folder outside the copy, where the command may write
ANSWER_FILE = f"{SPARE}/answer"  # what is written there comes back as `Observations.answer`

_DEFAULT_MOST_OUTPUT = 256 * 2**20


@dataclass(frozen=True)
class Command:
    args: Sequence[str]
    stdin: bytes = b""
    timeout: float = float("inf")
    most_output: int = _DEFAULT_MOST_OUTPUT  # in bytes; it is ended if it prints more
    variables: Mapping[str, str] = field(default_factory=dict)
    default_variables: Mapping[str, str] = field(default_factory=dict)  # used only where the user has not set them
    import_roots: Sequence[str] = ()  # the project's folders that Python searches before its installed packages
    more_python_path: Sequence[str] = ()  # added to the end of PYTHONPATH
    program_folders: Sequence[str] = ()  # added to the front of PATH
    # A type checker or a build tool starts programs and loads compiled code, so Python's own guards are left off.
    is_tool: bool = False


def runtime_script(python: Python, name: str, *args: str) -> list[str]:
    """The arguments that run one of the scripts of `runtime/` in the project's interpreter."""
    return [python.executable, str(RUNTIME / name), *args]
