"""What a check's options do to it: give it files, limit it, ask more of it, or keep it from failing."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.repo import tool_settings
from gatekeeper.repo.workflows.files import Files, join, table
from gatekeeper.rungs.integrity.ci.check import PYTHON_TOOLS, Check

_COVERAGE_FLOOR = "--fail-under="

# These four patterns are matched against a whole option, written as "--name" or "--name=value".
_CANNOT_FAIL = re.compile(
    r"""
    --( exit-zero
      | co | collect-?only | setup-(only|plan) | fixtures\S* | markers | cache-show.*    # pytest runs no test
      | version | help
      | fix-only | add-noqa | show-(files|settings)                                      # ruff reports nothing
      | dry-run | no-fail\S* | soft-fail | warn-only | list\S* | if-present | watch
      )
    | -[hV]
    """,
    re.VERBOSE,
)
_RESTRICTS = re.compile(
    r"""
    --( (extend-)?(ignore|per-file-ignores)(?!-noqa) | deselect     # leaves out rules or tests
      | skip(?!-covered|-empty) | disable(?!-(pytest-)?warnings)    # the exceptions only shorten a report
      | allow | no-(strict|warn|check|cov$|site-packages|conftest) | noconftest
      | (config(-file)?|rcfile)= | isolated                         # other settings than the project's
      | follow-imports=(skip|silent) | implicit
      | lf$ | last-failed$ | testmon | picked | errors-only | fast$ | quick | only | omit    # does a part of the work
      | (snapshot-update|update-\w+|force-regen|inline-snapshot)    # rewrites the expected results
      | (max-)?line-length | override-ini | assert=plain | suppress | fix$ | diff$
      | always- | shadow-file | level=error | confcutdir | select= | max-complexity
      ).*
    | -[kmc]=.*                                                     # selects tests, or other settings
    | -o=(?!log_|junit|console_|cache_dir|faulthandler).*           # overrides a setting that can alter a result
    | -p=no:(?!cacheprov|random).*                                  # turns off a plugin that can alter a result
    | -E                                                            # pylint's --errors-only
    """,
    re.VERBOSE,
)
_REQUIRES = re.compile(
    r"""
    --( strict | disallow | warn- | check-untyped | extra-checks | enable | extend-select | no-implicit
      | doctest- | cov-branch | fail-on | error-on | min | threshold | cov(=|$)
      | run-?[a-z]      # as in --runslow
      ).*
    | -W(=error.*)?
    """,
    re.VERBOSE,
)
# Options of pytest and of common plugins that do not decide which tests a whole run covers.
_NEUTRAL_FOR_PYTEST = re.compile(
    r"""
    --( cov | no- | junit | tb | color | durations | maxfail | exitfirst | verbos | quiet | capture | show | log
      | basetemp | dist | numproc | time | html | self-cont | random | rerun | cache | import-mode
      | ff | nf | failed-first | new-first | full-trace | disable | benchmark | md | report | json | codspeed
      | max-? | pyargs | rootdir | instafail | force-sugar | split | group | shard | num-shards
      ).*
    """,
    re.VERBOSE,
)

# These three are matched against an option's name alone.
_TAKES_VALUE = re.compile(
    r"""
    --( (extend-)?(ignore|ignore-[\w-]*(glob|words|list)|exclude|select) | deselect
      | config(-file)? | rcfile | cov | cov-config | rootdir | basetemp | junit-?xml | confcutdir | cache-dir
      | output-file | python-executable | project | omit | include | skip | disable | package | module
      )
    | -[kmcopn]
    """,
    re.VERBOSE,
)
_TAKES_NO_VALUE = re.compile(r"-[qvxsl]+|--(strict|check|diff|fix|verbose|quiet|exit-zero|no-[\w-]+)")
_TAKES_LIST = re.compile(r"--(extend-)?(ignore|select|disable|enable|skip)")

_VALUE_AFTER_EQUALS = re.compile(r"(--[^=]+|-\w)=(.*)", re.DOTALL)
_VALUE_AFTER_LETTER = re.compile(r"(-[kmpW])(.+)", re.DOTALL)  # as in -Werror
_SWITCHES_THEN_SELECTION = re.compile(r"-[qvxs]+[km]")  # as in -xk


def with_options(check: Check, arguments: list[str], files: Files) -> Check:
    """Return the check with its command line read into its targets, exclusions, restrictions and requirements."""
    targets: list[str] = []
    excluded: list[str] = []
    restrictions, requirements, cannot_fail = set(check.restrictions), set(check.requirements), check.cannot_fail
    for flag, value in _options(arguments, check.folder, files):
        option = f"{flag}={value}" if value else flag
        if not flag or (check.tool == "unittest" and flag == "-s"):
            if _names_only_some_tests_or_files(value):
                restrictions.add(f"only {value}")
            if "$" not in value:
                targets.append(join(check.folder, value.partition("::")[0]))
        elif check.tool == "mypy" and flag in ("-p", "-m", "--package", "--module"):
            targets.append(_path_of_module(value, check.folder, files))
        elif flag in ("--exclude", "--extend-exclude") or (check.tool == "pytest" and flag.startswith("--ignore")):
            excluded += filter(None, re.split(r"[,|]", value))
        elif _CANNOT_FAIL.fullmatch(option):
            cannot_fail = f"it runs with {flag}"
        elif _RESTRICTS.fullmatch(option):
            if not _is_harmless(check, flag, value, arguments):
                restrictions.update(_one_per_value(flag, value))
        elif flag.endswith("fail-under"):  # the last one given counts
            requirements = {each for each in requirements if not each.startswith(_COVERAGE_FLOOR)}
            requirements.add(_COVERAGE_FLOOR + value)
        elif _is_requirement(check, option):
            requirements.update(_one_per_value(flag, "" if flag == "--cov" else value))
    return replace(
        check,
        targets=tuple(targets),
        excluded=tuple(excluded),
        restrictions=frozenset(restrictions),
        requirements=frozenset(requirements),
        cannot_fail=cannot_fail,
    )


def _names_only_some_tests_or_files(target: str) -> bool:
    """Whether the target is a test's id, or a command's output.

    `$(git ls-files)` lists every file, so it is neither.
    """
    return "::" in target or ("$(" in target and "ls-files" not in target)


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
    """Yield the check without its coverage floor, and the floor as a check of its own.

    A floor can then move between pytest and `coverage report`. A `coverage` command with no floor yields nothing.
    """
    if check.tool not in ("pytest", "coverage"):
        yield check
        return
    # The first floor counts, since the command line overrides the settings.
    requirements = [*check.requirements, *required_by_settings(check, files), *_floor_in_settings(check, files)]
    floor = next((each for each in requirements if each.startswith(_COVERAGE_FLOOR)), None)
    if check.tool == "coverage":
        if floor:
            yield _coverage_check(check, floor, check.restrictions)
        return
    of_tests = frozenset(each for each in check.requirements if not each.startswith((_COVERAGE_FLOOR, "--cov")))
    yield replace(check, requirements=of_tests)
    if floor and "--cov" in requirements:
        # An option that leaves out tests makes the floor no easier to reach. A condition on the step does.
        weakening = frozenset(each for each in check.restrictions if each == "--no-cov" or not each.startswith("-"))
        yield _coverage_check(check, floor, weakening)


def _floor_in_settings(check: Check, files: Files) -> list[str]:
    settings = files.settings(check.folder, tool_settings.COVERAGE)
    percent = table(settings.get("report") or settings.get("coverage:report")).get("fail_under")
    return [f"{_COVERAGE_FLOOR}{percent}"] if percent else []


def _coverage_check(check: Check, floor: str, restrictions: frozenset[str]) -> Check:
    on_all_files = replace(check, tool="coverage", targets=(), excluded=(), filters=())
    return replace(on_all_files, restrictions=restrictions, requirements=frozenset({floor}))


def _one_per_value(flag: str, value: str) -> list[str]:
    """Split `--ignore=A,B` into `--ignore=A` and `--ignore=B`. `--select` stays whole, as it excludes all the rest."""
    parts = value.split(",") if _TAKES_LIST.fullmatch(flag) and flag != "--select" else [value]
    return [f"{flag}={part.strip()}" if part else flag for part in parts]


def _path_of_module(name: str, folder: str, files: Files) -> str:
    places = [join(folder, root + name.replace(".", "/") + end) for root in ("", "src/") for end in ("", ".py")]
    return next(filter(files.exists, places), places[0])


def _is_harmless(check: Check, flag: str, value: str, arguments: list[str]) -> bool:
    """Whether an option that usually restricts a check does not do so here."""
    is_one_letter = len(flag) == len("-k")
    if is_one_letter and check.tool not in PYTHON_TOOLS:
        return True  # a letter means something else to every tool
    if flag in ("-c", "--config", "--config-file"):
        return value.removeprefix("./") == "pyproject.toml"
    return flag == "--fix" and "--exit-non-zero-on-fix" in arguments


def _is_requirement(check: Check, option: str) -> bool:
    """Whether the option makes the check stricter. An unknown option of pytest is taken to turn on more tests."""
    is_projects_own = check.tool == "pytest" and option.startswith("--") and not _NEUTRAL_FOR_PYTEST.fullmatch(option)
    return is_projects_own or bool(_REQUIRES.fullmatch(option))


def _options(arguments: list[str], folder: str, files: Files) -> Iterator[tuple[str, str]]:
    """Each option's name with its value. A positional argument has the name ""."""
    words = deque(word for word in arguments if word not in ("", "--"))
    while words:
        word = words.popleft()
        if not word.startswith("-"):
            yield "", word
        elif attached := _VALUE_AFTER_EQUALS.fullmatch(word) or _VALUE_AFTER_LETTER.fullmatch(word):
            yield attached[1], attached[2]
        else:
            flag = f"-{word[-1]}" if _SWITCHES_THEN_SELECTION.fullmatch(word) else word
            has_value = bool(words) and _is_value_of(flag, words[0], folder, files)
            yield flag, words.popleft() if has_value else ""


def _is_value_of(flag: str, next_word: str, folder: str, files: Files) -> bool:
    """Whether `next_word` is the option's value. For an unknown option it is, unless it looks like files to check."""
    if next_word.startswith("-"):
        return False
    if _TAKES_VALUE.fullmatch(flag):
        return True
    if _TAKES_NO_VALUE.fullmatch(flag):
        return False
    return "*" not in next_word and not files.exists(join(folder, next_word.partition("::")[0]))
