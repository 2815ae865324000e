"""Reads when each file changed, in one pass along the first parents of this branch."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gatekeeper.core.text import day, name_some
from gatekeeper.repo import globs
from gatekeeper.repo.change import Change, hunks_in
from gatekeeper.report import Finding, RungResult, Status

DAY = 86400
RECENT_DAYS = 365
UNSHALLOW = "run `git fetch --unshallow`, or check out with `fetch-depth: 0`"
_LOG = ("log", "--first-parent", "--diff-merges=first-parent", "--root", "--no-show-signature", "--no-color")
_FILE_HEADER = re.compile(rb"^diff --git .*\n(?:[a-z].*\n)*--- .*\n\+\+\+ (?:b/)?(.*?)\t?$", re.MULTILINE)


class Commit(NamedTuple):
    """Commits compare by their order on the branch, not by their timestamps."""

    order: int
    sha: str  # empty for what is not committed yet
    time: float

    @property
    def days_ago(self) -> int:
        return int((time.time() - self.time) // DAY)

    def __str__(self) -> str:
        return f"{self.sha[:7]} ({day(self.time)})" if self.sha else "an uncommitted change"


@dataclass(frozen=True)
class History:
    change: Change
    commits: Sequence[Commit]  # newest first, from the working tree's own
    edits: Mapping[str, list[Commit]]  # by today's path; a plain rename is no edit
    departures: Mapping[str, Commit]  # when a path was last deleted or renamed away
    cut: Commit | None  # where a shallow clone ends; it seems to add every file

    @classmethod
    def of(cls, change: Change) -> History:
        git, commits = change.git, [Commit(0, "", time.time())]
        flags = ("-z", "--name-status", "-M100%", "--no-relative")
        fields = git.names("diff-tree", "-r", *flags, change.base_sha, change.head_tree)
        if git.commit(change.base_sha):
            fields += git.names(*_LOG, *flags, "--format=:%H %ct", change.base_sha, "--")
        edits: dict[str, list[Commit]] = {}
        departures: dict[str, Commit] = {}
        today: dict[str, str] = {}
        stream = iter(fields)
        for status in (field.strip() for field in stream):
            if status.startswith(":"):
                sha, _, seconds = status[1:].partition(" ")
                commits.append(Commit(-len(commits), sha, int(seconds or 0)))
                continue
            path = change.from_root(next(stream))
            if status[0] in "RD":
                departures.setdefault(path, commits[-1])
            if status[0] == "R":
                new = change.from_root(next(stream))
                today[path] = today.get(new, new)
            else:
                edits.setdefault(today.get(path, path), []).append(commits[-1])
        shallow = git.common / "shallow"
        is_cut = shallow.is_file() and commits[-1].sha in shallow.read_text().split()
        return cls(change, commits, edits, departures, commits[-1] if is_cut else None)

    def is_recent(self, commit: Commit) -> bool:
        """Counted from the last commit and not from today, so that a quiet project still has results."""
        last = self.commits[1] if len(self.commits) > 1 else self.commits[0]
        return commit.time >= last.time - RECENT_DAYS * DAY

    def touching(self, paths: Iterable[str]) -> list[Commit]:
        """Newest first."""
        return sorted({commit for path in paths for commit in self.edits.get(path, ())}, reverse=True)

    def last(self, paths: Iterable[str]) -> Commit:
        return max((self.edits[path][0] for path in paths if path in self.edits), default=self.commits[-1])

    def first(self, paths: Iterable[str]) -> Commit:
        return min((self.edits[path][-1] for path in paths if path in self.edits), default=self.commits[-1])

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The paths, gone ones too, that the globs match."""
        return [path for path in self.edits if globs.covers(patterns, path)] if patterns else []

    def vacated(self, pattern: str) -> Commit | None:
        """When the last file that `pattern` matched went away."""
        return max((commit for path, commit in self.departures.items() if globs.matched(pattern, path)), default=None)

    def since(self, commit: Commit) -> str:
        return f"since {commit}" + (" or earlier" if commit == self.cut else "")

    def of_lines(self, paths: Sequence[str]) -> dict[str, list[frozenset[Commit]]]:
        """For a few files, the commits that wrote each line or the lines that it replaced; line 1 is at 0."""
        change, known = self.change, {commit.sha: commit for commit in self.commits}
        lines: dict[str, list[frozenset[Commit]]] = {path: [] for path in paths}

        def rewrite(path: str, commit: Commit, hunks: Iterable[tuple[range, range]]) -> None:
            for old, new in hunks:
                start = new.start - 1
                replaced = lines[path][start : start + len(old)]
                inherited = replaced if len(old) == len(new) else [frozenset().union(*replaced)] * len(new)
                lines[path][start : start + len(old)] = [earlier | {commit} for earlier in inherited]

        flags = ["-U0", "--inter-hunk-context=0", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-relative"]
        flags += ("--reverse", "--src-prefix=a/", "--dst-prefix=b/", "--format=%x00%H", change.base_sha, "--")
        log = b""
        if paths and len(self.commits) > 1:
            log = change.git.run("-c", "core.quotePath=false", *_LOG, *flags, *map(change.to_root, paths))
        for entry in log.split(b"\0")[1:]:
            header, *files = _FILE_HEADER.split(entry)
            commit = known.get(header[:64].decode(errors="replace").partition("\n")[0])
            for name, patch in zip(files[::2], files[1::2], strict=True):
                if commit and (path := change.from_root(os.fsdecode(name))) in lines:
                    rewrite(path, commit, hunks_in(patch))
        for path in paths:
            rewrite(path, self.commits[0], change.hunks(path))
        return lines


def concluded(name: str, summary: str, findings: Sequence[Finding], unknown: Sequence[str]) -> RungResult:
    """A check's result, where `unknown` says what it could not find out. That is never a pass."""
    result = RungResult.of(name, summary, findings)
    if not unknown:
        return result
    if result.status is Status.FAIL:
        return replace(result, detail="\n".join(unknown))
    return replace(result, status=Status.ERROR, summary=name_some(list(unknown), 1), detail="\n".join(unknown[1:]))
