"""Splits a step's script into statements that can be copied or left out one by one."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from gatekeeper.repo.workflows.script import simple_commands

_OPENS = frozenset({"if", "for", "while", "until", "case", "{"})
_CLOSES = frozenset({"fi", "done", "esac", "}"})
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*['"]?(\w+)""")
_EXPRESSION = re.compile(r"\$\{\{.*?\}\}")
_LOOKED_UP_PROGRAM = re.compile(r"(?:`|\$\()(?:which|command -v) ([\w.-]+)[`)]")
_VARIABLE = re.compile(r"\w+=.*", re.DOTALL)
# What may stand before the program that a command is there to start.
_WRAPPERS = frozenset(
    {"sudo", "env", "time", "exec", "timeout", "xvfb-run", "if", "then", "else", "do", "!", "npx", "uvx", "run", "tool"}
    | {"bash", "sh", "coverage"}
)
_PACKAGE_MANAGERS = frozenset({"uv", "poetry", "pdm", "pipenv", "hatch", "pipx", "pixi", "conda", "micromamba"})
_OPTIONS_WITH_A_VALUE = frozenset(
    {"--with", "--with-requirements", "--from", "--group", "--only-group", "--no-group", "--extra", "--python", "-p"}
    | {"--package", "--project", "--directory", "--env-file", "--resolution", "--environment", "--name", "-n"}
    | {"--source", "--rcfile", "--omit", "--include", "--concurrency", "-W", "-X"}
)


def split(script: str) -> list[str]:
    """Return the statements at the top level. An `if`, a loop or a here-document stays in one piece."""
    statements, lines = [], []
    depth, end_of_document = 0, ""
    for line in script.splitlines():
        lines.append(line)
        if end_of_document:
            end_of_document = "" if line.strip() == end_of_document else end_of_document
        elif found := _HERE_DOCUMENT.search(line):
            end_of_document = found[1]
        text = "\n".join(lines)
        if end_of_document or _goes_on(text):
            continue
        first_words = [
            next((word for word in words if word not in ("then", "else", "do")), "") for words in commands(text)
        ]
        depth = sum(word in _OPENS for word in first_words) - sum(word in _CLOSES for word in first_words)
        if depth <= 0:
            statements.append(text)
            lines = []
    return [text for text in (*statements, "\n".join(lines)) if any(commands(text))]


def commands(statement: str) -> Iterator[list[str]]:
    """Yield the words of each simple command, but for the text of a here-document."""
    if found := _HERE_DOCUMENT.search(statement):
        statement = re.sub(rf"(?ms)(<<-?\s*\W?{found[1]}\b[^\n]*)\n.*?^\s*{found[1]}$", r"\1", statement)
    return simple_commands(_EXPRESSION.sub("$EXPRESSION", _LOOKED_UP_PROGRAM.sub(r"\1", statement)))


def program_at(words: Sequence[str]) -> int:
    """Return the position of the program that a command is there to start: 3 for `uv run --frozen pytest`."""
    for at, word in enumerate(words):
        name, following = posixpath.basename(word), words[at + 1 : at + 2]
        is_a_value = at > 0 and (words[at - 1] in _OPTIONS_WITH_A_VALUE or words[at - 1] == "timeout")
        launches = name in _PACKAGE_MANAGERS and ("run" in following or list(words[at + 1 : at + 3]) == ["tool", "run"])
        is_python = re.fullmatch(r"python[\d.]*", name) and not {"-c", "-V", "--version"} & {*following}
        if not (
            is_a_value or launches or is_python or name in _WRAPPERS or word[:1] == "-" or _VARIABLE.fullmatch(word)
        ):
            return at
    return len(words)


def assignments(words: Sequence[str]) -> dict[str, str]:
    """Return the variables that `export A=1`, or `A=1 program`, sets."""
    before_the_program = words[1:] if words[:1] == ["export"] else words[: program_at(words)]
    return dict(word.split("=", 1) for word in before_the_program if _VARIABLE.fullmatch(word))


def _goes_on(text: str) -> bool:
    """Whether the statement continues on the next line."""
    if _HERE_DOCUMENT.search(text):
        return False
    try:
        shlex.split(text, comments=True)
    except ValueError:  # an open quote, or a backslash at the end
        return True
    return text.rstrip().endswith(("&&", "||", "|"))
