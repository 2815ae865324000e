"""Chooses which of the changed files the judge is shown."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from pathspec import GitIgnoreSpec

from gatekeeper.core.text import decode
from gatekeeper.repo.change import FileChange
from gatekeeper.repo.tree import SUBMODULE, Tree
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.judge.diff import FileDiff, Line, numbered

SURROUNDING_LINES = 25
_LOCK_FILE = re.compile(
    r"(^|/)([^/]+\.lock|pylock(\.[\w-]+)?\.toml|(package-lock|npm-shrinkwrap)\.json|(pnpm|conda)-lock\.ya?ml|go\.sum)$"
)
_GENERATED_NAME = re.compile(r"(_pb2(_grpc)?\.pyi?|\.min\.(js|css)|\.(js|css)\.map)$")
_GENERATED_MARK = re.compile(rb"@generated|do not edit|(auto-?|automatically )generated", re.IGNORECASE)
_CODE = (".py", ".pyi", ".sh")


@dataclass(frozen=True)
class ShownFiles:
    """Only the base can call a file generated, or a change could hide its own code with one comment."""

    context: Context

    @cached_property
    def left_out(self) -> dict[str, str]:
        """Path to reason."""
        change = self.context.change
        change.base.load(file.old for file in change.files if file.old)
        change.head.load(file.new for file in change.files if file.new)
        return {file.path: reason for file in change.files if (reason := self._reason(file))}

    @cached_property
    def diffs(self) -> list[FileDiff]:
        return [self._diff(file) for file in self.context.change.files if file.path not in self.left_out]

    @cached_property
    def excluded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.context.config.judge.exclude)

    @cached_property
    def _marked(self) -> GitIgnoreSpec:
        """What the base's .gitattributes calls generated."""
        text = self.context.change.base.text(self.context.change.from_root(".gitattributes"))
        marks = re.findall(r"(?m)^([^#!\s\\]+)\s.*?(-?)linguist-generated(=false)?", text)
        return GitIgnoreSpec.from_lines(f"!{glob}" if minus or false else glob for glob, minus, false in marks)

    def _reason(self, file: FileChange) -> str | None:
        change, paths = self.context.change, [path for path in file if path]
        old, new = change.base.read(file.old or ""), change.head.read(file.new or "")
        if all(map(self.excluded.match_file, paths)):
            return "excluded in the settings"
        if all(map(_LOCK_FILE.search, paths)):
            return "lock file"
        if all(_GENERATED_NAME.search(path) or self._marked.match_file(change.to_root(path)) for path in paths):
            return "generated"
        if old and all(map(_says_generated, (old, new or old))):
            return "generated"
        if all(map(self.context.layout.is_case, paths)):
            return "a verifier's case"
        return "binary" if b"\0" in (new or old or b"")[:8000] and not file.path.endswith(_CODE) else None

    def _diff(self, file: FileChange) -> FileDiff:
        change = self.context.change
        old, new = change.base.entries.get(file.old or ""), change.head.entries.get(file.new or "")
        header = f"--- {_name('a', file.old)}\n+++ {_name('b', file.new)}"
        if old and new and old.mode != new.mode:
            header = f"old mode {old.mode}\nnew mode {new.mode}\n{header}"
        if file.old in change.base and file.new in change.head and old and new:
            flags = (f"-U{SURROUNDING_LINES}", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
            patch = change.git.run("diff", *flags, "--ignore-cr-at-eol", old.oid, new.oid)
            return FileDiff(file.path, header, numbered(decode(patch)))
        removed, added = _lines(change.base, file.old), _lines(change.head, file.new)
        lines = [Line(f"@@ -{int(bool(removed))},{len(removed)} +{int(bool(added))},{len(added)} @@")]
        for sign, texts in (("-", removed), ("+", added)):
            lines += (Line(sign + text, number) for number, text in enumerate(texts, 1))
        return FileDiff(file.path, header, tuple(lines) if removed or added else ())


def printable(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def _says_generated(content: bytes) -> bool:
    comments = (line for line in content[:1000].splitlines()[:5] if line.lstrip().startswith((b"#", b"/", b"<!--")))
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
