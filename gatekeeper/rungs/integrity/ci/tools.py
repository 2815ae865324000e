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
from gatekeeper.rungs.integrity.ci.check import FORMATTERS, PYTHON_TOOLS, TEST_RUNNERS, Check

KNOWN = (
    *PYTHON_TOOLS,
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
# The files that change what a check does. Not pyproject.toml, which CI also edits for other reasons, such as a version.
SETTINGS = frozenset(
    {*SETTINGS_FILES["ruff"], *SETTINGS_FILES["mypy"], *tool_settings.PYTEST, "conftest.py"} - {"pyproject.toml"}
)
_ALIASES = {"py.test": "pytest", "dmypy": "mypy"}
_TOOLS_WITH_SUBCOMMANDS = ("ruff", "ty", "pyrefly", "unittest", "mypy")
_CHECKING_SUBCOMMANDS = ("check", "format", "discover", "run")
_OPTIONS_THAT_ONLY_CHECK = frozenset({"--check", "--check-only", "--diff", "--exit-code", "-c"})  # of a formatter
_CHECK_WORD = re.compile(
    r"""
    (^|[\W_]) (run_?)?
    ( (doc|unit|smoke|stub)?tests? | \w*checks? | \w*lint(er)? | verify | validate | audit | vet | clippy )
    ([\W_]|$)
    """,
    re.VERBOSE,
)
_NEVER_A_CHECK = re.compile(
    r"""
    pip3? | apt(-get)? | brew | git | gh | docker | cp | mv | rm | ls | cd | chmod | touch | curl | tar | grep | sed
    | find | which | echo | printf | test | true | : | mkdir | cat | tee | output_of
    """,
    re.VERBOSE,
)
_VARIABLE_THAT_SKIPS = re.compile(r"^PYTHONOPTIMIZE$|(^|_)SKIP_|_SKIP$")  # the first turns off `assert`


def is_named_as_check(name: str) -> bool:
    return bool(_CHECK_WORD.search(name.lower()))


def project_script(path: str, arguments: list[str], folder: str, files: Files) -> Check | None:
    """The check that a script of the project's is, if its name or its arguments say that it is one."""
    if is_named_as_check(posixpath.basename(path)) or "--check" in arguments:
        return options.with_options(Check(path, folder), arguments, files)
    return None


def recognise(name: str, arguments: list[str], folder: str, variables: Mapping[str, str], files: Files) -> Check | None:
    """The check that a call of the program `name` is, if any."""
    if _NEVER_A_CHECK.fullmatch(name) and "--exit-code" not in arguments:
        return None
    found = _tool_and_its_arguments(_ALIASES.get(name, name), arguments, folder, files)
    if found is None:
        return None
    tool, tool_arguments = found
    check = Check(tool, folder)
    tool_arguments = _in_standard_spelling(tool, tool_arguments)
    if tool in FORMATTERS and _OPTIONS_THAT_ONLY_CHECK.isdisjoint(arguments):
        check = replace(check, cannot_fail="it reformats the files instead of checking them")
    if tool in TEST_RUNNERS:
        check = replace(check, restrictions=_restrictions_from_variables(variables))
        tool_arguments = [*_options_from_variables(variables), *tool_arguments]
    return options.with_options(check, tool_arguments, files)


def _tool_and_its_arguments(name: str, arguments: list[str], folder: str, files: Files) -> tuple[str, list[str]] | None:
    """Split a call into the name of a check and its arguments. None if the call is no check.

    The name includes the subcommand where that makes it another check, as in `ruff format` or `npm test`.
    """
    subcommand = arguments[0] if arguments else ""
    if name in _TOOLS_WITH_SUBCOMMANDS and subcommand in _CHECKING_SUBCOMMANDS:
        return "ruff format" if subcommand == "format" else name, arguments[1:]
    if name == "coverage":
        can_enforce_floor = subcommand == "report" or any("--fail-under" in word for word in arguments)
        return (name, arguments[1:]) if can_enforce_floor else None
    if name == "gatekeeper":
        return f"gatekeeper {subcommand}", arguments[1:]
    if name == "git" and subcommand == "diff" and "--exit-code" in arguments:
        return "git diff", []
    if name in KNOWN or is_named_as_check(name):
        return name, arguments
    leading = arguments[:2] if subcommand == "run" else arguments[:1]
    verbs = [word for word in leading if is_named_as_check(word) and not word.startswith("-")]
    has_checking_verb = bool(verbs) and not files.exists(join(folder, subcommand))  # `npm test`, but not `zip tests`
    if has_checking_verb or "--check" in arguments:
        return " ".join([name, *verbs]), [word for word in arguments if word not in (*verbs, "run")]
    return None


def _in_standard_spelling(tool: str, arguments: list[str]) -> list[str]:
    """Rewrite or drop the options that mean something else to this tool than `options.py` takes them to mean."""
    if tool == "ruff":  # its --diff stays, as a restriction: it then reports only what it can fix
        return ["--exit-zero" if word == "-e" else word for word in arguments]
    arguments = [word for word in arguments if word != "--diff"]
    if tool in FORMATTERS:
        return [word for word in arguments if word != "-c"]  # short for --check, and not for --config
    if tool in TEST_RUNNERS:
        return ["--strict-markers" if word == "--strict" else word for word in arguments]
    return arguments


def _restrictions_from_variables(variables: Mapping[str, str]) -> frozenset[str]:
    turned_on = (name for name, value in variables.items() if value.lower() not in ("", "0", "false"))
    return frozenset(f"{name} is set" for name in turned_on if _VARIABLE_THAT_SKIPS.search(name))


def _options_from_variables(variables: Mapping[str, str]) -> list[str]:
    """The options of pytest that do the same as PYTHONWARNINGS and PYTEST_ADDOPTS."""
    filters = variables.get("PYTHONWARNINGS", "").split(",")
    warning_options = []
    for at, warning_filter in enumerate(filters):
        if warning_filter.startswith("error"):
            # A later filter overrides an earlier one, so `error,ignore::UserWarning` requires less than `error`.
            exemptions = [later for later in filters[at + 1 :] if not later.startswith("error")]
            warning_options.append("-W=" + ",".join([warning_filter, *exemptions]))
    return [*warning_options, *tool_settings.words(variables.get("PYTEST_ADDOPTS"))]


def rewrites_files(check: Check) -> bool:
    """Whether it fixes the files, so that the same tool finds nothing there later."""
    if check.tool in FORMATTERS:
        return bool(check.cannot_fail)
    return "--fix" in check.restrictions or "--fix-only" in check.cannot_fail
