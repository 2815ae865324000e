"""Takes a command apart, to find the program behind wrappers such as `env` and `npx`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

_WRAPPERS = frozenset({"bunx", "env", "nice", "node", "nohup", "npm", "npx", "pipx", "pnpm", "timeout", "uvx", "yarn"})
_WRAPPER_SUBCOMMANDS = frozenset({"dlx", "exec", "run"})
_WRAPPER_OPTIONS_WITH_VALUE = frozenset(
    {"-p", "--package", "--prefix", "--from", "--with", "-u", "--unset", "-C", "--chdir", "-s", "--signal"}
)
_PROGRAM_OF_PACKAGE = {"claude-code": "claude", "gemini-cli": "gemini", "opencode-ai": "opencode", "qwen-code": "qwen"}
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
_NUMBER = re.compile(r"[\d.]+[smhd]?")  # of `nice` or `timeout`
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*#.*")
_MOST_SCRIPT_BYTES = 2**18


@dataclass(frozen=True)
class CommandLine:
    start: tuple[str, ...]  # the wrappers and the program
    arguments: tuple[str, ...]  # the program's own
    # What a leading `env` asks for. We apply it ourselves, so that it cannot undo the variables that protect the user.
    inherits_environment: bool = True
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None unsets one

    @property
    def program(self) -> str:
        """The usual name, as `codex` for `@openai/codex@1.2` and for `/opt/bin/codex.js`."""
        name = os.path.basename(self.start[-1]).partition("@")[0].removesuffix(".js").removesuffix(".exe")
        return _PROGRAM_OF_PACKAGE.get(name, name)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        merged = {**(inherited if self.inherits_environment else {"PATH": os.defpath}), **self.variables}
        return {name: value for name, value in merged.items() if value is not None}


def parse(command: Sequence[str]) -> CommandLine:
    is_env = os.path.basename(command[0]) == "env"
    return (_after_env(list(command[1:])) if is_env else None) or _split(command)


def _after_env(words: list[str]) -> CommandLine | None:
    """Reads the arguments of `env`. None if they name no command, or have an option that only `env` itself knows."""
    inherits_environment = True
    variables: dict[str, str | None] = {}
    while words and (words[0].startswith("-") or _ASSIGNMENT.fullmatch(words[0])):
        word = words.pop(0)
        if word in ("-", "-i", "--ignore-environment"):
            inherits_environment = False
        elif word in ("-u", "--unset") and words:
            variables[words.pop(0)] = None
        elif _ASSIGNMENT.fullmatch(word):
            name, _, value = word.partition("=")
            variables[name] = value
        elif word != "--":
            return None
    return replace(_split(words), inherits_environment=inherits_environment, variables=variables) if words else None


def _split(words: Sequence[str]) -> CommandLine:
    end = _program_position(words) + 1
    return CommandLine(start=tuple(words[:end]), arguments=tuple(words[end:]))


def _program_position(words: Sequence[str]) -> int:
    if os.path.basename(words[0]) not in _WRAPPERS:
        return 0
    for position, word in enumerate(words[1:], start=1):
        is_option = word.startswith("-") or words[position - 1] in _WRAPPER_OPTIONS_WITH_VALUE
        is_wrapper = os.path.basename(word) in _WRAPPERS or word in _WRAPPER_SUBCOMMANDS
        if not (is_option or is_wrapper or _ASSIGNMENT.fullmatch(word) or _NUMBER.fullmatch(word)):
            return position
    return 0


def with_scripts(words: Sequence[str]) -> str:
    """The command, and the text of the scripts that it names: all that tells which program it will start."""
    return "\n".join([*words, *(_script_text(word) for word in words if os.path.isabs(word))])


def names_program(text: str, program: str) -> bool:
    """A folder's name does not count, nor does a model's, such as `gpt-5-codex`."""
    names = [f"{program}(?!/)", *(package for package, name in _PROGRAM_OF_PACKAGE.items() if name == program)]
    return re.search(rf"(?<![\w.])(?<!\w-)({'|'.join(names)})(?![\w-])", text) is not None


def _script_text(path: str) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, "rb") as file:
        start = file.read(_MOST_SCRIPT_BYTES)
    return "" if b"\0" in start else _COMMENT_LINE.sub("", start.decode(errors="replace"))
