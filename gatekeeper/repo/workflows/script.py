"""Shell text, the words of its commands, and the programs that those start. Nothing here runs them."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Filters = tuple[tuple[str, bool], ...]  # regular expressions, and whether a file must match or must not

# After one of these words, a program's name is only mentioned.
_ONLY_MENTIONS = frozenset({"install", "add", "rm", "echo"})
_OPTIONS_THAT_NAME_A_PACKAGE = ("--with", "--from", "--group", "--extra")
# A word that can stand before the program which a command is there to start.
_LEADS_UP_TO_A_PROGRAM = re.compile(
    r"""
      python[\d.]* | \$\{?PYTHON\w*\}? | (ba|z|da)?sh | node | ruby | perl | php | lua | Rscript | pwsh
    | tsx | deno | bun
    | source | \. | env | exec | time | timeout | xargs | sudo | if | then | do | !
    | uvx? | poetry | pdm | hatch | pipenv | coverage | run | npx
    | -.* | \w+=.* | \d+s?    # an option, a variable's value, or the duration after `timeout`
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Script:
    """Shell text, as a workflow step, a Makefile's recipe or a tox environment gives it."""

    text: str
    path: str
    line: int = 1
    folder: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    restrictions: frozenset[str] = frozenset()
    filters: Filters = ()
    failure_ignored: bool = False  # its failure does not count
    flags: str = ""  # as for `set`: "-e -o pipefail"
    arguments: tuple[str, ...] = ()
    program: str = "bash"  # or "make", with the Makefile as `text`


def shell_flags(command: str) -> str:
    """The options in a shell's command line that decide whether a failure counts."""
    patterns = {"-e": r"(^|\s)-\w*e|errexit", "-o pipefail": "pipefail", "-n": r"(^|\s)-\w*n"}
    return " ".join(flag for flag, pattern in patterns.items() if re.search(pattern, command))


def simple_commands(script: str) -> Iterator[list[str]]:
    """The words of each simple command."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
        lexer.whitespace_split = True
        try:
            tokens = list(lexer)
        except ValueError:
            tokens = line.split()
        words: list[str] = []
        for token in (*tokens, ";"):
            if token.strip(";&|()"):
                words.append(token)
            elif words:
                yield words
                words = []


def arguments_of(words: Sequence[str], program: str) -> tuple[str, ...] | None:
    """What follows `program`, however it is started: `uv run`, `python -m`, a path. None if it is not run."""
    for at, word in enumerate(words):
        if word in _ONLY_MENTIONS:
            break
        names_a_package = at > 0 and words[at - 1] in _OPTIONS_THAT_NAME_A_PACKAGE
        if _program_name(word) == program and not names_a_package:
            return tuple(words[at + 1 :])
    return None


def _program_name(word: str) -> str:
    """Without make's prefixes, a folder, an option's name, or a version as in `ruff@0.5`."""
    return re.split(r"[/=]", word.lstrip("@-"))[-1].partition("@")[0]


def runs(script: str, program: str) -> bool:
    """Whether any command of the shell text starts `program`."""
    return any(arguments_of(words, program) is not None for words in simple_commands(script))


class Candidate(NamedTuple):
    word: str
    is_module: bool  # it follows `-m`


def candidates_for_the_program(words: Sequence[str]) -> Iterator[Candidate]:
    """The first words of a simple command, up to one that is no interpreter, launcher or option."""
    previous = ""
    for word in words:
        yield Candidate(word, is_module=previous == "-m")
        may_be_an_options_value = previous.startswith("--")  # as in `uv run --with x script.py`
        if not (_LEADS_UP_TO_A_PROGRAM.fullmatch(posixpath.basename(word)) or may_be_an_options_value):
            return
        previous = word
