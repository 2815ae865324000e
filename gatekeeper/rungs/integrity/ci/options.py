"""What a check's options do to it: give it files, limit it, ask more of it, or keep it from failing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.repo import tool_settings
from gatekeeper.repo.workflows.files import Files, join, table
from gatekeeper.rungs.integrity.ci.check import FOR_PYTHON, Check

FLOOR = "--fail-under="
# Each pattern is matched against a whole option, written as "--name" or "--name=value".
_CANNOT_FAIL = re.compile(
    r"--(exit-zero|co|collect-?only|setup-(only|plan)|fixtures\S*|markers|cache-show.*|version|help|fix-only|add-noqa"
    r"|show-(files|settings)|dry-run|no-fail\S*|soft-fail|warn-only|list\S*|if-present|watch)|-[hV]"
)
_RESTRICTS = re.compile(
    r"--((extend-)?(ignore|per-file-ignores)(?!-noqa)|deselect|skip(?!-covered|-empty)|disable(?!-(pytest-)?warnings)"
    r"|allow|no-(strict|warn|check|cov$|site-packages|conftest)|noconftest|(config(-file)?|rcfile)=|isolated"
    r"|follow-imports=(skip|silent)|implicit|lf$|last-failed$|testmon|picked|errors-only|fast$|quick|only|omit"
    r"|(snapshot-update|update-\w+|force-regen|inline-snapshot)|(max-)?line-length|override-ini|assert=plain"
    r"|suppress|fix$|diff$|always-|shadow-file|level=error|confcutdir|select=|max-complexity).*"
    r"|-[kmc]=.*|-o=(?!log_|junit|console_|cache_dir|faulthandler).*|-p=no:(?!cacheprov|random).*|-E"
)
_REQUIRES = re.compile(
    r"--(strict|disallow|warn-|check-untyped|extra-checks|enable|extend-select|no-implicit|doctest-|cov-branch"
    r"|fail-on|error-on|min|threshold|cov(=|$)|run-?[a-z]).*|-W(=error.*)?"
)
_TAKES_VALUE = re.compile(
    r"--((extend-)?(ignore|ignore-[\w-]*(glob|words|list)|exclude|select)|deselect|config(-file)?|rcfile|cov|cov-config|rootdir|basetemp"
    r"|junit-?xml|confcutdir|cache-dir|output-file|python-executable|project|omit|include|skip|disable|package|module)"
    r"|-[kmcopn]"
)
_NO_VALUE = re.compile(r"-[qvxsl]+|--(strict|check|diff|fix|verbose|quiet|exit-zero|no-[\w-]+)")
_COSMETIC = re.compile(  # pytest's own and common plugins'; any other is the project's, and selects something
    r"--(cov|no-|junit|tb|color|durations|maxfail|exitfirst|verbos|quiet|capture|show|log|basetemp|dist|numproc|time"
    r"|html|self-cont|random|rerun|cache|import-mode|ff|nf|failed-first|new-first|full-trace|disable|benchmark|md"
    r"|report|json|codspeed|max-?|pyargs|rootdir|instafail|force-sugar|split|group|shard|num-shards).*"
)
_LISTS = re.compile(r"--(extend-)?(ignore|select|disable|enable|skip)")


def with_options(check: Check, arguments: list[str], files: Files) -> Check:
    targets: list[str] = []
    excluded: list[str] = []
    restrictions, requirements, cannot_fail = set(check.restrictions), set(check.requirements), check.cannot_fail
    for flag, value in _options(arguments, check.folder, files):
        option = f"{flag}={value}" if value else flag
        if not flag or (check.tool == "unittest" and flag == "-s"):
            if "::" in value or ("$(" in value and "ls-files" not in value):
                restrictions.add(f"only {value}")
            if "$" not in value:
                targets.append(join(check.folder, value.partition("::")[0]))
        elif check.tool == "mypy" and flag in ("-p", "-m", "--package", "--module"):
            targets.append(_module(value, check.folder, files))
        elif flag in ("--exclude", "--extend-exclude") or (check.tool == "pytest" and flag.startswith("--ignore")):
            excluded += filter(None, re.split(r"[,|]", value))
        elif _CANNOT_FAIL.fullmatch(option):
            cannot_fail = f"it runs with {flag}"
        elif _RESTRICTS.fullmatch(option):
            if not _is_harmless(check, flag, value, arguments):
                restrictions.update(_one_per_value(flag, value))
        elif flag.endswith("fail-under"):  # the last one given counts
            requirements = {requirement for requirement in requirements if not requirement.startswith(FLOOR)} | {
                FLOOR + value
            }
        elif _is_requirement(check, option):
            requirements.update(_one_per_value(flag, "" if flag == "--cov" else value))
    check = replace(check, targets=tuple(targets), excluded=tuple(excluded), cannot_fail=cannot_fail)
    return replace(check, restrictions=frozenset(restrictions), requirements=frozenset(requirements))


def required_by_settings(check: Check, files: Files) -> frozenset[str]:
    """The requirements that come from the tool's settings, and not from its command line."""
    words = []
    if check.tool == "pytest":
        chosen = files.settings(check.folder, tool_settings.PYTEST)
        words += tool_settings.words(chosen.get("addopts"))
        words += [f"-W={entry}" for entry in tool_settings.words(chosen.get("filterwarnings"))]
    elif check.tool == "mypy":
        chosen = files.settings(check.folder, SETTINGS_FILES["mypy"])
        words += [f"--{key.replace('_', '-')}" for key, value in chosen.items() if str(value).lower() == "true"]
    return with_options(Check(check.tool), words, files).requirements


def split_off_coverage_floor(check: Check, files: Files) -> Iterator[Check]:
    """A coverage floor is a check of its own, whether pytest or `coverage report` enforces it."""
    if check.tool not in ("pytest", "coverage"):
        yield check
        return
    coverage = files.settings(check.folder, tool_settings.COVERAGE)
    setting = table(coverage.get("report") or coverage.get("coverage:report")).get("fail_under")
    requirements = [
        *check.requirements,
        *required_by_settings(check, files),
        *([f"{FLOOR}{setting}"] if setting else []),
    ]
    floor = next((requirement for requirement in requirements if requirement.startswith(FLOOR)), None)
    if check.tool == "pytest":
        yield replace(
            check, requirements=frozenset(each for each in check.requirements if not each.startswith((FLOOR, "--cov")))
        )
    if floor and (check.tool == "coverage" or "--cov" in requirements):
        restrictions = frozenset(
            limit for limit in check.restrictions if check.tool == "coverage" or limit == "--no-cov" or limit[0] != "-"
        )
        yield replace(
            check,
            tool="coverage",
            targets=(),
            excluded=(),
            filters=(),
            restrictions=restrictions,
            requirements=frozenset({floor}),
        )


def _one_per_value(flag: str, value: str) -> list[str]:
    parts = value.split(",") if _LISTS.fullmatch(flag) and flag != "--select" else [value]
    return [f"{flag}={part.strip()}" if part else flag for part in parts]


def _module(name: str, folder: str, files: Files) -> str:
    places = [join(folder, root + name.replace(".", "/") + end) for root in ("", "src/") for end in ("", ".py")]
    return next(filter(files.exists, places), places[0])


def _is_harmless(check: Check, flag: str, value: str, arguments: list[str]) -> bool:
    return (
        (len(flag) == 2 and check.tool not in FOR_PYTHON)  # a letter means something else to every tool
        or (flag in ("-c", "--config", "--config-file") and value.removeprefix("./") == "pyproject.toml")
        or (flag == "--fix" and "--exit-non-zero-on-fix" in arguments)
    )


def _is_requirement(check: Check, option: str) -> bool:
    of_the_project = check.tool == "pytest" and option.startswith("--") and not _COSMETIC.fullmatch(option)
    return of_the_project or bool(_REQUIRES.fullmatch(option))


def _options(arguments: list[str], folder: str, files: Files) -> Iterator[tuple[str, str]]:
    """Each option with its value; a positional argument has no name."""
    words = [word for word in reversed(arguments) if word not in ("", "--")]
    while words:
        word = words.pop()
        if not word.startswith("-"):
            yield "", word
        elif attached := re.fullmatch(r"(--[^=]+|-\w)=(.*)|(-[kmpW])(.+)", word, re.DOTALL):
            yield attached[1] or attached[3], attached[2] or attached[4] or ""
        else:
            word = f"-{word[-1]}" if re.fullmatch(r"-[qvxs]+[km]", word) else word
            follows = words[-1] if words and not words[-1].startswith("-") else ""
            is_target = (
                _NO_VALUE.fullmatch(word) or files.exists(join(folder, follows.partition("::")[0])) or "*" in follows
            )
            takes = follows and (_TAKES_VALUE.fullmatch(word) or not is_target)
            yield word, words.pop() if takes else ""
