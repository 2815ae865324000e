"""Makes the folder of a new verifier. The verifier fails until its author has filled it in."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gatekeeper.errors import UsageError
from gatekeeper.rungs.verifiers import settings
from gatekeeper.rungs.verifiers.verifier import REFERENCE

KINDS = ("rule", "function", "approved", "target", "test")
_TO_WRITE = "echo 'write the command in verifier.toml' >&2; exit 127"
_REFERENCE = "<!-- Say what makes a result acceptable. The agent is given these words as its task. -->\n"
_SCRIPT = """\
import sys
from pathlib import Path


def problems(text: str) -> list[str]:
    # One line for each thing that is wrong with the result. The agent reads these.
    return ["this verifier is not written yet"]


if __name__ == "__main__":
    found = problems(Path(sys.argv[1]).read_text(encoding="utf-8"))
    if found:
        sys.exit("\\n".join(found))
"""
_FUNCTION = """\
from pathlib import Path


def verify(path: Path) -> tuple[bool, str]:
    # Whether the result is accepted, and if not, why. The agent reads the reason.
    return False, "this verifier is not written yet"
"""


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    name: str
    kind: str  # one of KINDS
    command: str | None = None
    targets: Sequence[str] = ()
    target: str | None = None
    pending: bool = False


@dataclass
class Draft:
    folder: str  # from the project's root
    files: dict[str, str] = field(default_factory=dict)  # by their paths in the folder
    keys: dict[str, object] = field(default_factory=dict)  # of its verifier.toml
    steps: list[str] = field(default_factory=list)  # what is left for the author

    @property
    def settings_path(self) -> str:
        return f"{self.folder}/{settings.FILE}"


def draft(home: str, request: Request) -> Draft:
    """Return the files for a new verifier in the folder `home`, or raise UsageError for a request that is unsound."""
    _check_request(request)
    made = Draft(f"{home.rstrip('/')}/{request.name}", {REFERENCE: _REFERENCE})
    made.steps.append(f"say what is acceptable in {made.folder}/{REFERENCE}")
    _add_program(made, request)
    _add_approved_or_target(made, request)
    whole_tree = "command" in made.keys and settings.CASE not in str(made.keys["command"])
    if request.pending and not (whole_tree or request.targets):
        raise UsageError("--pending needs something to judge; pass --targets, or a --command without {case}")
    _add_case_folders(made, request, whole_tree)
    _add_settings(made, request, whole_tree)
    made.steps.append(f"run `gatekeeper verifier test {request.name}`")
    if request.pending:
        made.steps.append(f"merge it, and give the agent the output of `gatekeeper verifier prompt {request.name}`")
    return made


def new_folder(root: Path, home: str, name: str) -> str:
    """Return the folder for a verifier of this name, or raise UsageError if the name is unfit or taken."""
    _check_name(name)
    folder = f"{home.rstrip('/')}/{name}"
    if os.path.lexists(root / folder) or any((root / home).glob(f"{name}.*")):
        raise UsageError(f"{folder} is there already; choose another name, or edit it")
    return folder


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[^\W_][\w-]{0,99}", name):
        raise UsageError(f"{name!r} cannot name a verifier; use letters, digits, - and _, as in release-notes")


def _check_request(request: Request) -> None:
    _check_name(request.name)
    if request.command and request.kind == "function":
        raise UsageError("--command and --kind function contradict each other; pass one")
    if request.target and request.kind != "target":
        raise UsageError(f"--target and --kind {request.kind} contradict each other; pass one")


def _add_program(made: Draft, request: Request) -> None:
    if request.command:
        made.keys["command"] = request.command
    elif request.kind in ("rule", "function"):
        made.files["verify.py"] = _SCRIPT if request.kind == "rule" else _FUNCTION
        if request.kind == "function":
            made.keys["function"] = "verify:verify"
        made.steps.append(f"write the check in {made.folder}/verify.py")
    else:
        made.keys["command"] = _TO_WRITE
        what = "pytest on the tests that decide" if request.kind == "test" else "what prints the output to judge"
        made.steps.append(f"set `command` in {made.settings_path} to run {what}")


def _add_approved_or_target(made: Draft, request: Request) -> None:
    """Add the approved example or the goal that the program's output is held to, for the kinds that have one."""
    if request.kind == "approved":
        made.keys["approved"] = f"{made.folder}/approved.txt"
        made.files["approved.txt"] = ""
        made.steps.append(f"save the output that you approve as {made.folder}/approved.txt")
    elif request.kind == "target":
        made.keys["target"] = request.target or ">= 1"
        if not request.target:
            made.steps.append(f"set `target` in {made.settings_path}")


def _add_case_folders(made: Draft, request: Request, whole_tree: bool) -> None:
    bad, good = f"{made.folder}/bad/", f"{made.folder}/good/"
    if not whole_tree:
        made.files |= {"bad/.gitkeep": "", "good/.gitkeep": ""}
        made.steps.append(f"put a result that it must reject in {bad}, and one that it must accept in {good}")
    elif not request.pending:  # a pending one gets its bad case from `gatekeeper verifier done`
        made.files["bad/.gitkeep"] = ""
        made.steps.append(f"put a .patch that it must reject, or a folder of files to lay over the tree, in {bad}")


def _add_settings(made: Draft, request: Request, whole_tree: bool) -> None:
    if request.targets:
        made.keys["targets"] = list(request.targets)
    if request.pending:
        made.keys["pending"] = True
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in made.keys.items()]
    if not (request.targets or whole_tree):
        lines.append('# targets = ["results/*.md"]  # the real results that it guards')
    example = "a-bad-case.patch" if whole_tree else "a-bad-case.md"
    text = "\n".join([*lines, "", "[expect]", f'# "{example}" = "words that its reason must contain"', ""])
    settings.parse(text.encode(), made.settings_path)  # raises for a target or a pattern that is not valid
    made.files[settings.FILE] = text


def create(root: Path, made: Draft) -> Draft:
    """Write the draft, and return what was written. A script already beside the folder replaces `verify.py`."""
    folder = root / made.folder
    if folder.exists() or folder.is_symlink():
        raise UsageError(f"{made.folder} is there already; choose another name, or edit it")
    if any(folder.parent.glob(f"{folder.name}.*")) and made.files.get("verify.py") == _SCRIPT:
        files = {name: text for name, text in made.files.items() if name != "verify.py"}
        made = replace(made, files=files, steps=[step for step in made.steps if "/verify.py" not in step])
    for name, text in made.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return made
