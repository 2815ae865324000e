"""Decides which programs are checks."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.repo import tool_settings
from gatekeeper.repo.workflows.files import Files, join
from gatekeeper.rungs.integrity.ci import options
from gatekeeper.rungs.integrity.ci.check import FOR_PYTHON, FORMATTERS, TESTERS, Check

KNOWN = (
    *FOR_PYTHON,
    "gatekeeper",
    "doctest",
    "codespell",
    "typos",
    "zizmor",
    "semgrep",
    "deptry",
    "diff-cover",
    "coverage",
)
SETTINGS = frozenset({*SETTINGS_FILES["ruff"], *SETTINGS_FILES["mypy"], *tool_settings.PYTEST, "conftest.py"}) - {
    "pyproject.toml"
}
_ALIASES = {"py.test": "pytest", "dmypy": "mypy"}
_CHECK_WORD = re.compile(
    r"(^|[\W_])(run_?)?((doc|unit|smoke|stub)?tests?|\w*checks?|\w*lint(er)?|verify|validate|audit|vet|clippy)([\W_]|$)"
)
_NEVER_A_CHECK = re.compile(
    r"pip3?|apt(-get)?|brew|git|gh|docker|cp|mv|rm|ls|cd|chmod|touch|curl|tar|grep|sed|find|which|echo|printf|test|true"
    r"|:|mkdir|cat|tee|output_of"
)


def is_named_as_check(name: str) -> bool:
    return bool(_CHECK_WORD.search(name.lower()))


def project_script(path: str, arguments: list[str], folder: str, files: Files) -> Check | None:
    named = is_named_as_check(posixpath.basename(path)) or "--check" in arguments
    return options.with_options(Check(path, folder), arguments, files) if named else None


def recognise(name: str, arguments: list[str], folder: str, variables: Mapping[str, str], files: Files) -> Check | None:
    if _NEVER_A_CHECK.fullmatch(name) and "--exit-code" not in arguments:
        return None
    name, first = _ALIASES.get(name, name), "".join(arguments[:1])
    is_check_mode = bool({"--check", "--check-only", "--diff", "--exit-code", "-c"} & set(arguments))
    if name in ("ruff", "ty", "pyrefly", "unittest", "mypy") and first in ("check", "format", "discover", "run"):
        name, arguments = "ruff format" if first == "format" else name, arguments[1:]
    elif name in ("coverage", "gatekeeper"):
        if name == "coverage" and first != "report" and not any("--fail-under" in word for word in arguments):
            return None
        name, arguments = "coverage" if name == "coverage" else f"gatekeeper {first}", arguments[1:]
    elif name == "git" and first == "diff" and "--exit-code" in arguments:
        name, arguments = "git diff", []
    elif name not in KNOWN and not is_named_as_check(name):
        verbs = [word for word in arguments[: 1 + (first == "run")] if is_named_as_check(word) and word[0] != "-"]
        is_verb = verbs and not files.exists(join(folder, first))  # `npm test`, but not `zip tests`
        if not (is_verb or "--check" in arguments):
            return None
        name, arguments = " ".join([name, *verbs]), [word for word in arguments if word not in (*verbs, "run")]
    check = Check(name, folder)
    if name != "ruff":  # with --diff, ruff reports only what it can fix
        arguments = [word for word in arguments if word != "--diff"]
    else:
        arguments = ["--exit-zero" if word == "-e" else word for word in arguments]
    if name in FORMATTERS:
        arguments = [word for word in arguments if word != "-c"]
        check = (
            check if is_check_mode else replace(check, cannot_fail="it reformats the files instead of checking them")
        )
    if name in TESTERS:
        arguments = ["--strict-markers" if word == "--strict" else word for word in arguments]
        arguments = [*tool_settings.words(variables.get("PYTEST_ADDOPTS")), *arguments]
        switches = (key for key, value in variables.items() if value.lower() not in ("", "0", "false"))
        restrictions = {f"{key} is set" for key in switches if re.search(r"^PYTHONOPTIMIZE$|(^|_)SKIP_|_SKIP$", key)}
        check = replace(check, restrictions=frozenset(restrictions))
        if variables.get("PYTHONWARNINGS", "").startswith("error"):
            arguments = [f"-W={variables['PYTHONWARNINGS']}", *arguments]
    return options.with_options(check, arguments, files)


def rewrites_files(check: Check) -> bool:
    """Whether it fixes the files, so that the same tool finds nothing there later."""
    return (
        bool(check.cannot_fail)
        if check.tool in FORMATTERS
        else "--fix" in check.restrictions or "--fix-only" in check.cannot_fail
    )
