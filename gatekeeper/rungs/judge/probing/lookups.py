"""Answers the model's requests to read a file or to search the repository, from the head's tree."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gatekeeper.core.text import one_line
from gatekeeper.repo.change import Change
from gatekeeper.rungs.judge.prompt import fenced
from gatekeeper.rungs.judge.shown_files import may_be_looked_up

# These numbers are judgements. They keep a request short.
MOST_IN_A_ROUND = 6  # files, and as many searches
_LONGEST_EXCERPT = 12_000  # characters of one file
_MOST_MATCHES = 30
_MOST_MATCHES_IN_A_FILE = 5
_SHORTEST_SEARCH = 3  # characters


@dataclass(frozen=True)
class Lookups:
    change: Change
    is_excluded: Callable[[str], bool]

    def file(self, request: str) -> str:
        """Return a section with the start of a file, or for "PATH:LINE" with the part from that line on."""
        found = re.fullmatch(r"(?s)(.*?)(?::(\d{1,7}))?", request.strip())
        path, first = (posixpath.normpath(found[1]), max(1, int(found[2] or 1))) if found else ("", 1)
        heading = f"# The file {json.dumps(one_line(request))}"
        if not self._may_show(path) or "\0" in (text := self.change.head.text(path)):
            return f"{heading}\n\nThere is no such text file, or it may not be shown."
        numbered = "\n".join(f"{number} {line}" for number, line in enumerate(text.split("\n")[first - 1 :], first))
        rest = "\n(It goes on. Ask for PATH:LINE to read more.)" if len(numbered) > _LONGEST_EXCERPT else ""
        return f"{heading}\n\n{fenced('file', numbered[:_LONGEST_EXCERPT])}{rest}"

    def search(self, request: str) -> str:
        """Return a section with the paths and the lines that contain a text, in any letter case."""
        text = one_line(request)
        matches = list(self._matches(text)) if len(text) >= _SHORTEST_SEARCH and text.isprintable() else []
        rest = "\n(There are more.)" if len(matches) > _MOST_MATCHES else ""
        answer = fenced("matches", "\n".join(matches[:_MOST_MATCHES])) if matches else "Nothing matches."
        return f"# The search for {json.dumps(text)}\n\n{answer}{rest}"

    def _matches(self, text: str) -> Iterator[str]:
        change, wanted = self.change, text.lower()
        yield from (path for path in change.head.files if wanted in path.lower() and self._may_show(path))
        listing = change.git.attempt("grep", "-lzIiF", "--no-color", "-e", text, change.head_tree).stdout
        in_repository = (name.partition(":")[2] for name in listing.decode(errors="replace").split("\0")[:-1])
        paths = sorted(filter(self._may_show, map(change.from_root, in_repository)), key=_code_first)
        change.head.load(paths[: _MOST_MATCHES + 1])
        for path in paths[: _MOST_MATCHES + 1]:
            lines = enumerate(change.head.text(path).split("\n"), 1)
            found = [f"{path}:{number}: {one_line(line)}" for number, line in lines if wanted in line.lower()]
            yield from found[:_MOST_MATCHES_IN_A_FILE]

    def _may_show(self, path: str) -> bool:
        return path in self.change.head and may_be_looked_up(path, self.is_excluded)


def _code_first(path: str) -> bool:
    return not path.endswith(".py")
