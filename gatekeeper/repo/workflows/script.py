"""Shell text that CI or a task runner would run, and the words of its commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

Filters = tuple[tuple[str, bool], ...]  # regular expressions, and whether a file must match or must not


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
