"""Chooses which of the changed files the judge is shown."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pathspec import GitIgnoreSpec

from gatekeeper.core.settings import Judge
from gatekeeper.core.text import decode
from gatekeeper.repo.change import Change, FileChange
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import SUBMODULE, Tree
from gatekeeper.rungs.judge.diff import FileDiff, Line, numbered

SURROUNDING_LINES = 25
_LOCK_FILE = re.compile(
    r"(^|/)([^/]+\.lock|pylock(\.[\w-]+)?\.toml|(package-lock|npm-shrinkwrap)\.json|(pnpm|conda)-lock\.ya?ml|go\.sum)$"
)
_MAY_HOLD_A_SECRET = re.compile(
    r"(?i)(^|/)(\.env(?!.*(example|sample|template))[^/]*|[^/]*\.(env|pem|key|p12|pfx|tfvars|tfstate)|id_(rsa|ed25519)"
    r"|\.(netrc|npmrc|pypirc)|[^/]*(secret|credential)s?\.(json|ya?ml|toml|ini|txt))$"
)
_GENERATED_NAME = re.compile(r"(_pb2(_grpc)?\.pyi?|\.min\.(js|css)|\.(js|css)\.map)$")
_GENERATED_MARK = re.compile(rb"@generated|do not edit|(auto-?|automatically )generated", re.IGNORECASE)
# A line of .gitattributes: its pattern, and the two ways to say that this is not generated after all.
_GENERATED_ATTRIBUTE = re.compile(r"(?m)^([^#!\s\\]+)\s.*?(-?)linguist-generated(=false)?")
_CODE = (".py", ".pyi", ".sh")  # shown even with a null byte in it
# Judgements on deleted files that are not code. What they held says little, and can be very long.
_MOST_DELETED_FILES = 20
_MOST_DELETED_LINES = 30
_LONGEST_DELETED_LINE = 200
_BINARY_WITHIN = 8000  # bytes: git looks this far for a null byte
# A judgement: a generator says so at the very top.
_HEADER_BYTES = 1000
_HEADER_LINES = 5


def may_be_looked_up(path: str, is_excluded: Callable[[str], bool]) -> bool:
    """Whether a model that asks for one of the repository's files may have it."""
    return not (path.startswith("../") or is_excluded(path) or _MAY_HOLD_A_SECRET.search(path))


@dataclass(frozen=True)
class ShownFiles:
    """The change as the judge sees it.

    Only the base can mark a file as generated, or a change could hide its own code with one comment.
    """

    change: Change
    settings: Judge
    layout: Layout  # the head's

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The changed files that are not shown, each with the reason."""
        change = self.change
        change.base.load(file.old for file in change.files if file.old)
        change.head.load(file.new for file in change.files if file.new)
        found = {file.path: reason for file in change.files if (reason := self._reason_to_leave_out(file))}
        deleted = [file.path for file in change.files if _is_deleted_data(file) and file.path not in found]
        return found | dict.fromkeys(deleted[_MOST_DELETED_FILES:], "one of many deleted data files")

    @cached_property
    def diffs(self) -> list[FileDiff]:
        return [self._diff(file) for file in self.change.files if file.path not in self.left_out]

    @cached_property
    def excluded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.settings.exclude)

    @cached_property
    def _marked_as_generated(self) -> GitIgnoreSpec:
        """The paths that the base's .gitattributes marks as generated."""
        lines = _GENERATED_ATTRIBUTE.findall(self.change.base.text(self.change.from_root(".gitattributes")))
        return GitIgnoreSpec.from_lines(f"!{glob}" if minus or false else glob for glob, minus, false in lines)

    def _reason_to_leave_out(self, file: FileChange) -> str | None:
        """Return why the judge is not shown the file, or None. For a renamed file it must hold for both paths."""
        paths = [path for path in (file.old, file.new) if path]
        old = self.change.base.read(file.old or "")
        new = self.change.head.read(file.new or "")
        if all(map(self.excluded.match_file, paths)):
            return "excluded in the settings"
        if all(map(_MAY_HOLD_A_SECRET.search, paths)) and not file.path.endswith(_CODE):
            return "named like a secret"
        if all(map(_LOCK_FILE.search, paths)):
            return "lock file"
        if all(map(self._is_generated_path, paths)) or (old and _says_generated(old) and _says_generated(new or old)):
            return "generated"
        if all(map(self.layout.is_case, paths)):
            return "a verifier's case"
        is_binary = b"\0" in (new or old or b"")[:_BINARY_WITHIN]
        return "binary" if is_binary and not file.path.endswith(_CODE) else None

    def _is_generated_path(self, path: str) -> bool:
        return bool(_GENERATED_NAME.search(path)) or self._marked_as_generated.match_file(self.change.to_root(path))

    def _diff(self, file: FileChange) -> FileDiff:
        change = self.change
        old = change.base.entries.get(file.old or "")
        new = change.head.entries.get(file.new or "")
        header = f"--- {_name('a', file.old)}\n+++ {_name('b', file.new)}"
        if old and new and old.mode != new.mode:
            header = f"old mode {old.mode}\nnew mode {new.mode}\n{header}"
        if old and new and file.old in change.base and file.new in change.head:  # neither is a link or a submodule
            flags = (f"-U{SURROUNDING_LINES}", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
            patch = change.git.run("diff", *flags, "--ignore-cr-at-eol", old.oid, new.oid)
            return FileDiff(file.path, header, numbered(decode(patch)))
        lines = _replacing_all(_lines(change.base, file.old), _lines(change.head, file.new))
        if _is_deleted_data(file):
            start = [line._replace(text=line.text[:_LONGEST_DELETED_LINE]) for line in lines[:_MOST_DELETED_LINES]]
            lines = (*start, Line("(The whole file is deleted. Only its start is shown.)")) if lines else ()
        return FileDiff(file.path, header, lines)


def _is_deleted_data(file: FileChange) -> bool:
    return file.new is None and not file.path.endswith(_CODE)


def _replacing_all(removed: list[str], added: list[str]) -> tuple[Line, ...]:
    """One hunk that removes every old line and adds every new one."""
    if not (removed or added):
        return ()
    return (
        Line(f"@@ -{1 if removed else 0},{len(removed)} +{1 if added else 0},{len(added)} @@"),
        *(Line(f"-{text}", number) for number, text in enumerate(removed, 1)),
        *(Line(f"+{text}", number) for number, text in enumerate(added, 1)),
    )


def printable(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def _says_generated(content: bytes) -> bool:
    header = content[:_HEADER_BYTES].splitlines()[:_HEADER_LINES]
    comments = (line for line in header if line.lstrip().startswith((b"#", b"/", b"<!--")))
    return any(map(_GENERATED_MARK.search, comments))


def _name(side: str, path: str | None) -> str:
    return f"{side}/{printable(path)}" if path else "/dev/null"


def _lines(tree: Tree, path: str | None) -> list[str]:
    if path is None:
        return []
    entry = tree.entries[path]
    if entry.mode == SUBMODULE:
        return [f"(a submodule at {entry.oid})"]
    text = decode(tree.contents[entry.oid])
    if not entry.is_file:
        return [f"(a link to {printable(text)})"]
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
