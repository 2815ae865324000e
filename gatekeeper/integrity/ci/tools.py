"""Which programs are checks, and what their options do to them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gatekeeper.integrity.ci.files import Files, join
from gatekeeper.integrity.ci.model import Check
from gatekeeper.repo import settings

TESTERS = ("pytest", "unittest", "nose2", "nosetests", "stestr", "trial")
TYPE_CHECKERS = ("mypy", "pyright", "basedpyright", "ty", "pyrefly", "pytype")
LINTERS = ("ruff", "flake8", "pylint", "pyflakes", "pycodestyle", "pydocstyle", "bandit", "vulture")
FORMATTERS = ("ruff format", "black", "isort", "yapf")  # checks only with --check or the like
FOR_PYTHON = (*TESTERS, *TYPE_CHECKERS, *LINTERS, *FORMATTERS)
KNOWN = (*FOR_PYTHON, "gatekeeper", "doctest", "codespell", "zizmor", "semgrep", "deptry", "diff-cover", "coverage")
SETTINGS = frozenset({*settings.RUFF, *settings.MYPY, *settings.PYTEST, "conftest.py"}) - {"pyproject.toml"}
_ALIASES = {"py.test": "pytest", "dmypy": "mypy"}
_CHECK_WORD = re.compile(
    r"(^|[\W_])(run_?)?((doc|unit|smoke|stub)?tests?|\w*checks?|\w*lint(er)?|verify|validate|audit|vet|clippy)([\W_]|$)"
)
_PLUMBING = re.compile(r"pip3?|apt(-get)?|brew|git|gh|docker|cp|mv|rm|ls|cd|chmod|touch|curl|tar|grep|sed|find|which")

# Each pattern is matched against a whole option, written as "--name" or "--name=value".
_MUTES = re.compile(
    r"--(exit-zero|co|collect-?only|setup-(only|plan)|fixtures\S*|markers|cache-show.*|version|help|fix-only|add-noqa"
    r"|show-(files|settings)|dry-run|no-fail\S*|soft-fail|warn-only|list\S*|if-present|watch)|-[hV]"
)
_LIMITS = re.compile(
    r"--((extend-)?(ignore|per-file-ignores)(?!-noqa)|deselect|skip(?!-covered|-empty)|disable(?!-(pytest-)?warnings)"
    r"|allow|no-(strict|warn|check|cov$|site-packages|conftest)|noconftest|(config(-file)?|rcfile)=|isolated"
    r"|follow-imports=(skip|silent)|implicit|lf$|last-failed$|testmon|picked|errors-only|fast$|quick|only|omit"
    r"|(snapshot-update|update-\w+|force-regen|inline-snapshot)|(max-)?line-length|override-ini|assert=plain"
    r"|suppress|fix$|diff$|always-|shadow-file|level=error|confcutdir|select=).*|-[kmco]=.*|-p=no:(?!cacheprov|random).*|-E"
)
_DEMANDS = re.compile(
    r"--(strict|disallow|warn-|check-untyped|extra-checks|enable|extend-select|no-implicit|doctest-|cov-branch"
    r"|(cov-)?fail-(under|on)|error-on|all-files|run-?[a-z]).*|-W(=error.*)?"
)
_TAKES_VALUE = re.compile(
    r"--((extend-)?(ignore|ignore-glob|exclude|select)|deselect|config(-file)?|rcfile|cov|cov-config|rootdir|basetemp"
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


def named_as_check(name: str) -> bool:
    return bool(_CHECK_WORD.search(name.lower()))


def own_script(path: str, arguments: list[str], folder: str, files: Files) -> Check | None:
    named = named_as_check(posixpath.basename(path)) or "--check" in arguments
    return _with_options(Check(path, folder), arguments, files) if named else None


def recognise(name: str, arguments: list[str], folder: str, variables: Mapping[str, str], files: Files) -> Check | None:
    name, first = _ALIASES.get(name, name), "".join(arguments[:1])
    asks = bool({"--check", "--check-only", "--diff", "--exit-code", "-c"} & set(arguments))
    if name in ("ruff", "ty", "pyrefly", "unittest", "mypy") and first in ("check", "format", "discover", "run"):
        name, arguments = "ruff format" if first == "format" else name, arguments[1:]
    elif name in ("coverage", "gatekeeper"):
        if name == "coverage" and first != "report" and not any("--fail-under" in word for word in arguments):
            return None
        name, arguments = "coverage" if name == "coverage" else f"gatekeeper {first}", arguments[1:]
    elif name == "git" and first == "diff" and "--exit-code" in arguments:
        name, arguments = "git diff", []
    elif name not in KNOWN and not named_as_check(name):
        verbs = [word for word in arguments[: 1 + (first == "run")] if named_as_check(word) and word[0] != "-"]
        if (
            _PLUMBING.fullmatch(name)
            or not (verbs or "--check" in arguments)
            or files.exists(join(folder, first or "?")) > asks
        ):
            return None
        name, arguments = " ".join([name, *verbs]), [word for word in arguments if word not in (*verbs, "run")]
    check = Check(name, folder)
    if name in FORMATTERS:
        arguments = [word for word in arguments if word not in ("--diff", "-c")]
        check = check if asks else replace(check, muted="it reformats the files instead of checking them")
    if name in TESTERS:
        arguments = [*settings.words(variables.get("PYTEST_ADDOPTS")), *arguments]
        switches = (key for key, value in variables.items() if value.lower() not in ("", "0", "false"))
        limits = {f"{key} is set" for key in switches if re.search(r"^PYTHONOPTIMIZE$|(^|_)SKIP_|_SKIP$", key)}
        check = replace(check, limits=frozenset(limits))
        if variables.get("PYTHONWARNINGS", "").startswith("error"):
            arguments = [f"-W={variables['PYTHONWARNINGS']}", *arguments]
    return _with_options(check, arguments, files)


def configured(check: Check, files: Files) -> frozenset[str]:
    """The demands that the tool's settings make without being asked on the command line."""
    coverage = files.settings(check.folder, settings.COVERAGE)
    report = coverage.get("report") or coverage.get("coverage:report")
    floor = report.get("fail_under") if isinstance(report, dict) else None
    words = [f"--fail-under={floor}"] if floor else []
    if check.tool == "pytest":
        options = files.settings(check.folder, settings.PYTEST)
        words += settings.words(options.get("addopts"))
        words += [f"-W={entry}" for entry in settings.words(options.get("filterwarnings"))]
    elif check.tool == "mypy":
        options = files.settings(check.folder, settings.MYPY)
        words += [f"--{key.replace('_', '-')}" for key, value in options.items() if str(value).lower() == "true"]
    return _with_options(Check(check.tool), words, files).demands


def _with_options(check: Check, arguments: list[str], files: Files) -> Check:
    demands: set[str] = set()
    targets, excluded, limits, muted = [], [], set(check.limits), check.muted
    for flag, value in _options(arguments, check.folder, files):
        option = f"{flag}={value}" if value else flag
        if not flag or (check.tool == "unittest" and flag == "-s"):
            if "$(" in value or "::" in value:
                limits |= set() if "ls-files" in value else {f"only {value}"}
            if "$" not in value:
                targets.append(join(check.folder, value.partition("::")[0]))
        elif check.tool == "mypy" and flag in ("-p", "-m", "--package", "--module"):
            places = [
                join(check.folder, f"{root}{value.replace('.', '/')}{end}")
                for root in ("", "src/")
                for end in ("", ".py")
            ]
            targets.append(next(filter(files.exists, places), places[0]))
        elif flag in ("--exclude", "--extend-exclude") or (check.tool == "pytest" and flag.startswith("--ignore")):
            excluded += [part for part in re.split(r"[,|]", value) if part]
        elif _MUTES.fullmatch(option):
            muted = f"it runs with {flag}"
        elif _names_own_settings(flag, value) or (flag == "--fix" and "--exit-non-zero-on-fix" in arguments):
            continue
        elif (
            kind := limits if _LIMITS.fullmatch(option) else demands if _is_demand(check, option) else None
        ) is not None:
            flag = flag.replace("--cov-fail-under", "--fail-under")
            parts = value.split(",") if _LISTS.fullmatch(flag) and flag != "--select" else [value]
            kind.update(f"{flag}={part.strip()}" if part else flag for part in parts)
    return replace(
        check,
        targets=tuple(targets),
        excluded=tuple(excluded),
        limits=frozenset(limits),
        demands=frozenset(demands),
        muted=muted,
    )


def _is_demand(check: Check, option: str) -> bool:
    of_the_project = check.tool == "pytest" and option.startswith("--") and not _COSMETIC.fullmatch(option)
    return of_the_project or bool(_DEMANDS.fullmatch(option))


def _names_own_settings(flag: str, value: str) -> bool:
    return flag in ("-c", "--config", "--config-file") and value.removeprefix("./") == "pyproject.toml"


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
