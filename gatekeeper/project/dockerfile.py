"""Works out from a Dockerfile's text which of the repository's files go into its image, and what the image starts."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gatekeeper.repo import globs
from gatekeeper.repo.tree import Tree, folders_above

NAME = re.compile(r"(?i)(^|/)([\w-]+\.)?(Docker|Container)file(\.(?!dockerignore|md$)[\w-]+)*$")
# A line that ends in a backslash goes on in the next one that is neither empty nor a comment.
_INSTRUCTION = re.compile(r"(?m)^[ \t]*([A-Za-z]+)[ \t]+((?:.*\\[ \t]*\n(?:[ \t]*(?:#.*)?\n)*)*.*)")
_WORD = re.compile(r"""[^\s"'\[\],\\]+""")  # in the shell form and in the JSON form alike
_PYTHON_IMPORT = re.compile(r"\s*from \S+ import ")  # in a here-document, where it looks like FROM
_NOT_A_FILE = re.compile(r"<<|https?://|git@")


class Source(NamedTuple):
    """What a COPY, an ADD or a bind mount takes from the build's context."""

    pattern: str
    line: int
    destination: str = "/"  # in the image


@dataclass
class _Stage:
    sources: list[Source]
    command: list[str]
    folder: str = "/"  # its WORKDIR

    def under(self, path: str) -> list[Source]:
        """Return the sources that may be in this folder. One that none was copied to was built, perhaps from all."""
        folder = posixpath.normpath(posixpath.join("/", path)).rstrip("/") + "/"
        inside = [each for each in self.sources if f"{each.destination}/".startswith(folder)]
        above = [each for each in self.sources if folder.startswith(each.destination.rstrip("/") + "/")]
        return [*inside, *above] if inside else self.sources


@dataclass(frozen=True)
class Image:
    """The image of a Dockerfile's last stage. Where the text leaves doubt, a file is taken to be in it."""

    tree: Tree
    dockerfile: str

    @property
    def sources(self) -> list[Source]:
        return self._last_stage.sources

    @property
    def command(self) -> list[str]:
        """The words of its ENTRYPOINT and CMD."""
        return self._last_stage.command

    @cached_property
    def context(self) -> str:
        """The folder that it is built from: the one at or above the Dockerfile in which most sources exist."""
        nearest_first = folders_above(self.dockerfile)
        return max(nearest_first, key=lambda folder: sum(bool(self.matches(each, folder)) for each in self.sources))

    def matches(self, source: Source, context: str) -> list[str]:
        """Return the files that a source names. A variable in it may stand for anything."""
        pattern = posixpath.join(context, re.sub(r"\$\{.*?\}|\$\w+", "**", source.pattern).lstrip("/"))
        if posixpath.normpath(pattern) == ".":
            return list(self.tree.files)
        return [path for path in self.tree.files if globs.matched(pattern, path)]

    @cached_property
    def files(self) -> frozenset[str]:
        copied = {path for source in self.sources for path in self.matches(source, self.context)}
        return frozenset(path for path in copied if not self.ignores(path))

    def ignores(self, path: str) -> bool:
        """Whether .dockerignore leaves the file out. The last pattern that matches decides."""
        for pattern in reversed(self._ignore_patterns):
            if globs.matched(posixpath.join(self.context, pattern.lstrip("!/")), path):
                return not pattern.startswith("!")
        return False

    @cached_property
    def _ignore_patterns(self) -> list[str]:
        places = (f"{self.dockerfile}.dockerignore", posixpath.join(self.context, ".dockerignore"))
        text = next((self.tree.text(place) for place in places if place in self.tree), "")
        return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]

    @cached_property
    def _last_stage(self) -> _Stage:
        stages: dict[str, _Stage] = {}  # by name, and by number
        stage, number = _Stage([], []), 0
        for keyword, arguments, line in self._instructions():
            words = [word for word in _WORD.findall(arguments) if not word.startswith("--")]
            if keyword == "FROM" and words:
                parent = stages.get(words[0].lower(), _Stage([], []))
                stage = _Stage([*parent.sources], [*parent.command], parent.folder)
                stages |= dict.fromkeys([str(number), *(name.lower() for name in words[2:])], stage)
                number += 1
            elif keyword in ("CMD", "ENTRYPOINT"):
                stage.command += words
            elif keyword == "WORKDIR" and words:
                stage.folder = posixpath.join(stage.folder, words[0])
            elif keyword in ("COPY", "ADD", "RUN") and words:
                is_known = keyword != "RUN" and "$" not in stage.folder + words[-1]
                destination = posixpath.normpath(posixpath.join(stage.folder, words[-1])) if is_known else "/"
                taken = [Source(pattern, line) for pattern in _from_the_context(keyword, arguments, words)]
                for name in re.findall(r"(?:--|,)from=([\w.-]+)", arguments):
                    other = stages.get(name.lower(), _Stage([], []))
                    taken += [each for path in (words[:-1] if is_known else ["/"]) for each in other.under(path)]
                stage.sources += (each._replace(destination=destination) for each in dict.fromkeys(taken))
        return stage

    def _instructions(self) -> Iterator[tuple[str, str, int]]:
        text = self.tree.text(self.dockerfile).replace("\r\n", "\n")
        for found in _INSTRUCTION.finditer(text):
            if not _PYTHON_IMPORT.match(found[0]):
                yield found[1].upper(), re.sub(r"(?m)^[ \t]*#.*", "", found[2]), text.count("\n", 0, found.start()) + 1


def _from_the_context(keyword: str, arguments: str, words: list[str]) -> list[str]:
    if keyword != "RUN":
        return [] if "--from=" in arguments else [word for word in words[:-1] if not _NOT_A_FILE.match(word)]
    mounts = [dict(re.findall(r"(\w+)=([^,]*)", mount)) for mount in re.findall(r"--mount=(\S+)", arguments)]
    bound = (mount for mount in mounts if mount.get("type", "bind") == "bind" and "from" not in mount)
    return [mount.get("source", mount.get("src", ".")) for mount in bound]
