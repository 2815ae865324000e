"""Work out what one command is: a check, a call of more scripts, or neither."""

from __future__ import annotations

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
# Programs that start another, and the words that lead up to it.
_LAUNCHER = re.compile(
    r"((uv tool|uv|poetry|pipenv|pdm|hatch|pipx|rye|pixi|conda|mamba|micromamba|coverage) (-\S+ )*run"
    r"|(docker[ -]compose|docker|podman) (\S+ ){0,4}?(run|exec)"
    r"|uvx|npx|env|time|timeout|sudo|exec|command(?! -[vV])|nice|nohup|stdbuf|xvfb-run|xargs|dbus-run-session) "
)
_LAUNCHER_VALUES = re.compile(
    r"--(with[\w-]*|from|spec|python|(only-|no-)?group|extra|project|directory|package|env-file|index[\w-]*"
    r"|resolution|name|source|rcfile|include|omit|data-file|context|concurrency|server-args|signal)|-[nsku]"
)
_NAMES_A_CHECK_OR_RUNNER = re.compile(
    rf"(?m)^[^#\n]*\b({'|'.join(map(re.escape, (*tools.KNOWN, *RUNNERS)))}|\w+\.(sh|py))\b"
)
_EDITORS = re.compile(r"(rm|mv|truncate|(sed|perl) (\S+ )*-\w*i\S*|git (checkout|restore|rm)|find .*(-delete|rm))( |$)")
_RESETS = re.compile(r"git (checkout|switch|reset|restore|revert) .*\b(origin/\S+|main|master|HEAD[~^]\S*)( |$)")


def resolve(words: list[str], caller: Script, files: Files) -> Check | list[Script]:
    """`caller` gives the command's place, folder and variables."""
    if not words:
        return []
    name, arguments = posixpath.basename(words[0]).partition("@")[0].partition("==")[0], words[1:]
    folder, variables = caller.folder, dict(caller.variables)
    if name == "eval":
        return [replace(caller, text=" ".join(arguments))]
    if name in _SHELLS:
        return _shell(arguments, caller, files)
    if _PYTHON.fullmatch(name) or (name.startswith("$") and arguments[:1] == ["-m"]):
        return _python(arguments, caller, files) or []
    if name.startswith("$"):
        return [replace(caller, text=shlex.join(arguments), restrictions=frozenset({f"it is started through {name}"}))]
    if name in RUNNERS and (scripts := RUNNERS[name](Call(name, arguments, folder, variables, files))) is not None:
        return scripts
    if launcher := _LAUNCHER.match(" ".join([name, *arguments])):
        return _command_after_launcher(name, words[len(launcher[0].split()) :], caller)
    if "/" in words[0] and (path := join(folder, words[0])) in files:
        return _script_file(path, arguments, caller, files)
    return tools.recognise(name, arguments, folder, variables, files) or []


def mentions_a_check(text: str) -> bool:
    """Whether a script mentions anything that could lead to a check."""
    return bool(_NAMES_A_CHECK_OR_RUNNER.search(text)) or tools.is_named_as_check(text)


def from_first_check(words: list[str], in_makefile: bool) -> list[str]:
    """A command that cannot be run, from its first word that names a check or a task runner."""
    names = {*tools.KNOWN, *RUNNERS} - ({"make"} if in_makefile else set())
    if {"install", "add", "echo"}.isdisjoint(words) and not words[0].endswith(":"):
        for at, word in enumerate(word.lstrip("@-") for word in words):
            if word in names or word.endswith(".sh") or (at < 2 and tools.is_named_as_check(word)):
                return [word, *words[at + 1 :]] if word in names or "/" in word or "." in word else words
    return []


def alters_code(words: list[str], writes: list[str], folder: str, files: Files) -> bool:
    """Whether the command alters the code that later checks are given."""
    line = " ".join(words)
    if re.search(r"__pycache__|\.py[co\[]", line) and words[0] == "find":
        return False
    edited = [*writes, *(words[1:] if _EDITORS.match(line) else ())]
    paths = {join(folder, re.split(r"[^/]*\*|::", word)[0]) for word in edited if word[:1] not in ("-", "")} - {""}
    code = (path for path in files.tree.files if path.endswith(".py"))
    if paths and any(path in paths or path.startswith(tuple(f"{each}/" for each in paths)) for path in code):
        return True
    return bool(_RESETS.match(line)) or any(
        posixpath.basename(path) in (*tools.SETTINGS, *tools.KNOWN) for path in paths
    )


def _command_after_launcher(name: str, words: list[str], caller: Script) -> list[Script]:
    folder, variables, at = caller.folder, {}, 0
    while at < len(words):
        flag, _, value = words[at].partition("=")
        if name.startswith(("docker", "podman")):  # its options are too many to know, so look for a program
            if words[at] in (*tools.KNOWN, *RUNNERS, *_SHELLS, "python", "uv", "poetry"):
                break
        elif not flag.startswith("-") and re.match(r"\w+=(?!=)", words[at]):
            variables[flag] = value
        elif not flag.startswith("-") and not (name == "timeout" and flag[:1].isdigit()):
            break
        elif not value and (_LAUNCHER_VALUES.fullmatch(flag) or (flag == "-p" and name.startswith("uv"))):
            at += 1
            value = "".join(words[at : at + 1])
        folder = join(folder, value) if flag == "--directory" else folder
        at += 1
    text = shlex.join(["python", *words[at:]] if "".join(words[at : at + 1]).endswith(".py") else words[at:])
    restrictions = frozenset({"only the files that xargs is given"} if name == "xargs" else ())
    return [replace(caller, text=text, folder=folder, variables=tuple(variables.items()), restrictions=restrictions)]


def _shell(arguments: list[str], caller: Script, files: Files) -> Check | list[Script]:
    at = next((n for n, word in enumerate(arguments) if not re.fullmatch(r"[-+].*|pipefail|errexit", word)), None)
    if at is None:
        return []
    flags = " ".join(arguments[:at])
    if re.search(r"(^| )-\w*c", flags):
        return [replace(caller, text=arguments[at], flags=shell_flags(flags), arguments=tuple(arguments[at + 2 :]))]
    path = join(caller.folder, arguments[at])
    return _script_file(path, arguments[at + 1 :], caller, files, flags) if path in files else []


def is_shell_script(files: Files, path: str) -> bool:
    return path in files and (path.endswith((".sh", ".bash")) or bool(_SHEBANG.match(files.tree.read(path) or b"")))


def _script_file(
    path: str, arguments: list[str], caller: Script, files: Files, flags: str | None = None
) -> Check | list[Script]:
    """A script of the project's. `flags` is None when it is started by its first line, not given to a shell."""
    check = tools.project_script(path, arguments, caller.folder, files)
    if flags is None and not is_shell_script(files, path):
        return check or []
    text = files.text(path)
    flags = shell_flags(text.partition("\n")[0] if flags is None and text.startswith("#!") else flags or "")
    script = Script(text, path, 1, caller.folder, caller.variables, flags=flags, arguments=tuple(arguments))
    return replace(check, own_script=script) if check and not _NAMES_A_CHECK_OR_RUNNER.search(text) else [script]


def _python(arguments: list[str], caller: Script, files: Files) -> Check | list[Script] | None:
    folder, variables = caller.folder, dict(caller.variables)
    at, settings = 0, {}
    while at < len(arguments) and arguments[at].startswith("-") and not re.fullmatch(r"-[A-Za-z]*[mc]", arguments[at]):
        flag = arguments[at] + ("".join(arguments[at + 1 : at + 2]) if arguments[at] in ("-W", "-X") else "")
        at += 1 + (flag != arguments[at])
        if flag.startswith(("-O", "-W")):
            settings["PYTHONOPTIMIZE" if flag[1] == "O" else "PYTHONWARNINGS"] = flag[2:] or "1"
    first, rest = "".join(arguments[at : at + 1]), arguments[at + 1 :]
    if first.startswith("-"):
        return [replace(caller, text=shlex.join(rest), variables=tuple(settings.items()))] if first[-1] == "m" else None
    if posixpath.basename(first) in ("setup.py", "manage.py"):
        return tools.recognise(posixpath.basename(first), rest, folder, variables, files)
    return tools.project_script(join(folder, first), rest, folder, files)
