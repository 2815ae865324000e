"""A call of a task runner."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gatekeeper.repo.workflows.files import Files


@dataclass(frozen=True)
class Call:
    program: str
    arguments: list[str]
    folder: str
    variables: Mapping[str, str]
    files: Files

    @property
    def own(self) -> list[str]:
        """The arguments before `--`."""
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    @property
    def passed_on(self) -> list[str]:
        return self.arguments[len(self.own) + 1 :]

    def has(self, *flags: str) -> bool:
        return any(word.partition("=")[0] in flags for word in self.own)

    def values(self, *flags: str, many: bool = False) -> list[str]:
        """What follows any of `flags`: one word each, or with `many` all up to the next option."""
        found, taking = [], False
        for word in self.own:
            flag, _, value = word.partition("=")
            if word.startswith("-"):
                value = word[2:] if word[:2] in flags and word[2:3] != "=" else value if flag in flags else ""
                found += [value] if value else []
                taking = word in flags
            elif taking:
                found.append(word)
                taking = many
        return found

    def line_of(self, path: str, text: str, *landmarks: str) -> int:
        """Where `text` first stands after each of `landmarks`: the parsers of INI and TOML keep no positions."""
        content, at = self.files.text(path), 0
        for mark in (*landmarks, text.strip()[:40]):
            at = max(content.find(mark, at), at)
        return content.count("\n", 0, at) + 1
