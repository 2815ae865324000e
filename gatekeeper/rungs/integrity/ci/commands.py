"""Work out what one command is: a check, a call of more scripts, or neither."""

from __future__ import annotations

import getopt
import posixpath
import re
import shlex
from dataclasses import replace

from gatekeeper.repo.workflows.files import Files, join
from gatekeeper.repo.workflows.runners import RUNNERS, Call
from gatekeeper.repo.workflows.script import Script, shell_flags
from gatekeeper.rungs.integrity.ci import tools
from gatekeeper.rungs.integrity.ci.check import Check

_SHELLS = ("bash", "sh", "dash", "zsh", "source", ".")
_SHEBANG = re.compile(rb"#!.*\b(ba|da|z)?sh\b")
_PYTHON = re.compile(r"(python|pypy|py)[\d.]*t?(\.exe)?|\$\{?\w*PYTHON\w*\}?")
# A program that starts another, with the words that lead up to the other.
_LAUNCHER = re.compile(
    r"""
    ( (uv[ ]tool|uv|poetry|pipenv|pdm|hatch|pipx|rye|pixi|conda|mamba|micromamba|coverage) [ ] (-\S+[ ])* run
    | (docker[ -]compose|docker|podman) [ ] (\S+[ ]){0,4}? (run|exec)    # a few options may come between
    | uvx | npx | env | time | timeout | sudo | exec
    | command(?![ ]-[vV])                                                # `command -v` only looks a program up
    | nice | nohup | stdbuf | xvfb-run | xargs | dbus-run-session
    )[ ]
    """,
    re.VERBOSE,
)
_LAUNCHER_OPTION_WITH_VALUE = re.compile(
    r"""
    --( with[\w-]* | from | spec | python | (only-|no-)?group | extra | project | directory | package    # uv, pipx
      | env-file | index[\w-]* | resolution
      | name                                                     # conda
      | source | rcfile | include | omit | data-file | context | concurrency    # coverage
      | server-args                                              # xvfb-run
      | signal                                                   # timeout
      )
    | -[nsku]
    """,
    re.VERBOSE,
)
_PROGRAMS_IN_A_CONTAINER = (*tools.KNOWN, *RUNNERS, *_SHELLS, "python", "uv", "poetry")
_SHELL_OPTION = re.compile(r"[-+].*|pipefail|errexit")  # the last two follow `-o`
# Python's options, in getopt's notation. Those with which it runs nothing, such as -V and -h, are left out.
_PYTHON_SHORT_OPTIONS = "bBdEiIOPqRsStuvx" + "c:m:W:X:"
_PYTHON_LONG_OPTIONS = ["check-hash-based-pycs="]
_CHOICE_OF_PYTHON = re.compile(r"-(\d|V:).*")  # an option of Windows's launcher, as in `py -3.12`
_NAMES_A_CHECK_OR_RUNNER = re.compile(
    rf"(?m)^[^#\n]*\b({'|'.join(map(re.escape, (*tools.KNOWN, *RUNNERS)))}|\w+\.(sh|py))\b"
)
_EDITS_ITS_ARGUMENTS = re.compile(
    r"""
    ( rm | mv | truncate
    | (sed|perl) [ ] (\S+[ ])* -\w*i\S*     # in place
    | git [ ] (checkout|restore|rm)
    | find [ ] .* (-delete|rm)
    )([ ]|$)
    """,
    re.VERBOSE,
)
_GOES_TO_ANOTHER_COMMIT = re.compile(
    r"git (checkout|switch|reset|restore|revert) .*\b(origin/\S+|main|master|HEAD[~^]\S*)( |$)"
)
_BYTECODE = re.compile(r"__pycache__|\.py[co\[]")
_WILDCARD_OR_TEST_NAME = re.compile(r"[^/]*\*|::")


def resolve(words: list[str], caller: Script, files: Files) -> Check | list[Script]:
    """The check that a command is, or else the scripts that it calls. `caller` gives its folder and variables."""
    if not words:
        return []
    name, arguments = _program_name(words[0]), words[1:]
    folder, variables = caller.folder, dict(caller.variables)
    is_unknown_program = name.startswith("$")
    if name == "eval":
        return [replace(caller, text=" ".join(arguments))]
    if name in _SHELLS:
        return _resolve_shell(arguments, caller, files)
    if _PYTHON.fullmatch(name) or (is_unknown_program and arguments[:1] == ["-m"]):
        return _resolve_python(arguments, caller, files) or []
    if is_unknown_program:
        return [replace(caller, text=shlex.join(arguments), restrictions=frozenset({f"it is started through {name}"}))]
    if name in RUNNERS and (scripts := RUNNERS[name](Call(name, arguments, folder, variables, files))) is not None:
        return scripts
    if launcher := _LAUNCHER.match(" ".join([name, *arguments])):
        return [_command_after_launcher(name, words[len(launcher[0].split()) :], caller)]
    if "/" in words[0] and (path := join(folder, words[0])) in files:
        return _resolve_script_file(path, arguments, caller, files)
    return tools.recognise(name, arguments, folder, variables, files) or []


def _program_name(word: str) -> str:
    """Return "ruff" for `.venv/bin/ruff`, `ruff@0.5` or `ruff==0.5`."""
    return posixpath.basename(word).partition("@")[0].partition("==")[0]


def mentions_a_check(text: str) -> bool:
    """Whether a script mentions anything that could lead to a check."""
    return bool(_NAMES_A_CHECK_OR_RUNNER.search(text)) or tools.is_named_as_check(text)


def from_first_check(words: list[str], in_makefile: bool) -> list[str]:
    """Return a command's words from the first that names a check or a task runner, or none if no word does.

    This is a guess, for a script that cannot be run. `xvfb-run pytest -q` gives `pytest -q`.
    """
    only_mentions_tools = not {"install", "add", "echo"}.isdisjoint(words)
    is_make_target = words[0].endswith(":")
    if only_mentions_tools or is_make_target:
        return []
    programs = {*tools.KNOWN, *RUNNERS} - ({"make"} if in_makefile else set())
    for at, written in enumerate(words):
        word = written.lstrip("@-")  # make's prefixes
        if word in programs or word.endswith(".sh"):
            return [word, *words[at + 1 :]]
        is_program_or_subcommand = at <= 1
        if is_program_or_subcommand and tools.is_named_as_check(word):
            is_path = "/" in word or "." in word
            return [word, *words[at + 1 :]] if is_path else words  # `npm test` is kept whole
    return []


def alters_code(words: list[str], written_files: list[str], folder: str, files: Files) -> bool:
    """Whether a command, or its redirected output, alters the code, a tool or the settings that later checks use."""
    line = " ".join(words)
    if words[:1] == ["find"] and _BYTECODE.search(line):
        return False
    edited = [*written_files, *words[1:]] if _EDITS_ITS_ARGUMENTS.match(line) else written_files
    paths = _paths_named_by(edited, folder)
    if paths and _holds_python_files(paths, files):
        return True
    if _GOES_TO_ANOTHER_COMMIT.match(line):
        return True
    return any(posixpath.basename(path) in (*tools.SETTINGS, *tools.KNOWN) for path in paths)


def _paths_named_by(words: list[str], folder: str) -> set[str]:
    """Return the paths among a command's words. `tests/*.py` gives `tests`, and a test's id gives its file."""
    operands = (word for word in words if word and not word.startswith("-"))
    return {join(folder, _WILDCARD_OR_TEST_NAME.split(word)[0]) for word in operands} - {""}


def _holds_python_files(paths: set[str], files: Files) -> bool:
    as_folders = tuple(f"{path}/" for path in paths)
    return any(file in paths or file.startswith(as_folders) for file in files.tree.files if file.endswith(".py"))


def _read_launchers_options(launcher: str, words: list[str], folder: str) -> tuple[int, str, dict[str, str]]:
    """Return the position at which the command starts, with the folder and the variables that the options give it."""
    variables: dict[str, str] = {}
    at = 0
    while at < len(words):
        name, _, value = words[at].partition("=")
        if name.startswith("-"):
            if not value and _takes_a_value(launcher, name):
                at += 1
                value = _word_at(words, at)
            if name == "--directory":
                folder = join(folder, value)
        elif re.match(r"\w+=(?!=)", words[at]):  # as in `env DEBUG=1 pytest`
            variables[name] = value
        elif not (launcher == "timeout" and name[:1].isdigit()):  # as in `timeout 10m pytest`
            break
        at += 1
    return at, folder, variables


def _command_after_launcher(launcher: str, words: list[str], caller: Script) -> Script:
    """Return the command that a launcher starts: `pytest -q` for `uv run --frozen pytest -q`.

    There `launcher` is "uv", and `words` are what follows `uv run`. The launcher's own options are dropped. The folder
    and the variables that they set are kept, except for a container's.
    """
    if launcher.startswith(("docker", "podman")):  # its options are too many to know, so look for a program
        at = next((at for at, word in enumerate(words) if word in _PROGRAMS_IN_A_CONTAINER), len(words))
        folder, variables = caller.folder, dict[str, str]()
    else:
        at, folder, variables = _read_launchers_options(launcher, words, caller.folder)
    command = ["python", *words[at:]] if _word_at(words, at).endswith(".py") else words[at:]
    restrictions = frozenset({"only the files that xargs is given"} if launcher == "xargs" else ())
    return replace(
        caller, text=shlex.join(command), folder=folder, variables=tuple(variables.items()), restrictions=restrictions
    )


def _takes_a_value(launcher: str, flag: str) -> bool:
    return bool(_LAUNCHER_OPTION_WITH_VALUE.fullmatch(flag)) or (flag == "-p" and launcher.startswith("uv"))


def _word_at(words: list[str], index: int) -> str:
    return words[index] if index < len(words) else ""


def _resolve_shell(arguments: list[str], caller: Script, files: Files) -> Check | list[Script]:
    """Resolve `bash ARGUMENTS` to the text after `-c`, or to the script that it names."""
    at = next((index for index, word in enumerate(arguments) if not _SHELL_OPTION.fullmatch(word)), None)
    if at is None:
        return []
    flags = " ".join(arguments[:at])
    if re.search(r"(^| )-\w*c", flags):  # bash -c TEXT NAME ARGUMENT...
        return [replace(caller, text=arguments[at], flags=shell_flags(flags), arguments=tuple(arguments[at + 2 :]))]
    path = join(caller.folder, arguments[at])
    return _resolve_script_file(path, arguments[at + 1 :], caller, files, flags) if path in files else []


def is_shell_script(files: Files, path: str) -> bool:
    return path in files and (path.endswith((".sh", ".bash")) or bool(_SHEBANG.match(files.tree.read(path) or b"")))


def _resolve_script_file(
    path: str, arguments: list[str], caller: Script, files: Files, flags: str | None = None
) -> Check | list[Script]:
    """Resolve a call of one of the project's scripts.

    A script that is named like a check is itself the check, unless it is a shell script that calls other checks.
    `flags` are those of the shell that it is given to; None if it is run directly.
    """
    check = tools.project_script(path, arguments, caller.folder, files)
    if flags is None and not is_shell_script(files, path):
        return check or []
    text = files.text(path)
    if flags is None:
        flags = text.partition("\n")[0] if text.startswith("#!") else ""
    script = Script(
        text, path, 1, caller.folder, caller.variables, flags=shell_flags(flags), arguments=tuple(arguments)
    )
    if check and not _NAMES_A_CHECK_OR_RUNNER.search(text):
        return replace(check, own_script=script)
    return [script]


def _resolve_python(arguments: list[str], caller: Script, files: Files) -> Check | list[Script] | None:
    """Resolve `python ARGUMENTS`. `python -m pytest -q` is taken for the command `pytest -q`."""
    options, rest = _split_python_options(arguments)
    variables = _with_python_options(dict(caller.variables), options)
    if module := dict(options).get("-m"):
        return [replace(caller, text=shlex.join([module, *rest]), variables=tuple(variables.items()))]
    if "-c" in dict(options) or not rest:
        return None  # code that is given with -c, or on the standard input, is not read
    script, script_arguments = rest[0], rest[1:]
    if (name := posixpath.basename(script)) in ("setup.py", "manage.py"):
        return tools.recognise(name, script_arguments, caller.folder, variables, files)
    return tools.project_script(join(caller.folder, script), script_arguments, caller.folder, files)


def _split_python_options(arguments: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Return Python's own options, and the words after them. Both are empty if Python would run nothing.

    `-Om pytest -q` gives `[("-O", ""), ("-m", "pytest")]` and `["-q"]`.
    """
    if _CHOICE_OF_PYTHON.fullmatch(_word_at(arguments, 0)):
        arguments = arguments[1:]
    # Python's options end with `-m MODULE` or `-c CODE`. getopt would read on, so it gets one more word at a time.
    for end in range(1, len(arguments) + 1):
        try:
            options, operands = getopt.getopt(arguments[:end], _PYTHON_SHORT_OPTIONS, _PYTHON_LONG_OPTIONS)
        except getopt.GetoptError:
            continue  # the last option's value may be the next word
        if operands or any(flag in ("-m", "-c") for flag, _ in options):
            return options, [*operands, *arguments[end:]]
    return [], []


def _with_python_options(variables: dict[str, str], options: list[tuple[str, str]]) -> dict[str, str]:
    """Return the environment, with the variables that do the same as Python's -O and -W.

    -O disables `assert` statements, and so does PYTHONOPTIMIZE=1. `-W error -W ignore::UserWarning` is the same as
    PYTHONWARNINGS=error,ignore::UserWarning.
    """
    variables = dict(variables)
    for flag, value in options:
        if flag == "-O":
            variables["PYTHONOPTIMIZE"] = "1"
        elif flag == "-W":
            earlier = variables.get("PYTHONWARNINGS")
            variables["PYTHONWARNINGS"] = f"{earlier},{value}" if earlier else value
    return variables
