"""Chooses the passages of the base's documents that the judge compares a change with."""

from __future__ import annotations

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from gatekeeper.core.settings import Judge
from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.judge.diff import FileDiff

_README = re.compile(r"(?i)readme(\.(md|markdown|rst|txt|adoc|org))?")
_HEADING = re.compile(r"#{1,6} .*|.+\n[=~^-]{3,}$", re.MULTILINE)
_DEFINITION = re.compile(r"\b(?:def|class) +(\w+)")
_PASSAGE = 1200  # characters
_MOST_FILES = 200
_NAME_WEIGHT = 5  # of a changed function's or file's name, against any other word on a changed line
_GAP = "[...]"


@dataclass(frozen=True)
class Reference:
    path: str
    text: str  # the whole file, or its passages that mention what changed


def select(tree: Tree, settings: Judge, task: str, diffs: Sequence[FileDiff]) -> tuple[Reference, ...]:
    """The references, in at most a third of `request_characters`."""
    excluded = GitIgnoreSpec.from_lines(settings.exclude)
    found = _default_paths(tree, task) if settings.references is None else _listed_paths(tree, settings.references)
    paths = [path for path in dict.fromkeys(found) if not excluded.match_file(path)][:_MOST_FILES]
    tree.load(paths)
    texts = {
        path: text for path in paths if (text := tree.text(path).replace("\r\n", "\n").strip()) and "\0" not in text
    }
    return shortened(texts, changed_words(diffs), settings.request_characters // 3)


def _default_paths(tree: Tree, task: str) -> Iterator[str]:
    """The files that the task names, by their path or by a name that only one file has, and the README."""
    by_name = Counter(map(posixpath.basename, tree.files))
    unique = {name: path for path in tree.files if by_name[name := posixpath.basename(path)] == 1 and "." in name}
    for word in re.findall(r"[\w./-]*\w", task):
        parts = word.split("/")  # the path may end a URL, or start at the root of a monorepo
        endings = ("/".join(parts[start:]) for start in range(min(len(parts), 20)))
        if path := next((end for end in endings if end in tree.files), unique.get(word)):
            yield path
    for folder in ("", ".github/", "docs/"):
        if readmes := [p for p in tree.files if p.startswith(folder) and _README.fullmatch(p.removeprefix(folder))]:
            yield readmes[0]
            return


def _listed_paths(tree: Tree, patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        spec = GitIgnoreSpec.from_lines(["/" + posixpath.normpath(pattern).lstrip("/")])
        if not (paths := list(filter(spec.match_file, tree.files))):
            raise UsageError(f"'judge.references' names {pattern}, which matches no file; fix the setting")
        yield from paths


def changed_words(diffs: Iterable[FileDiff]) -> dict[str, int]:
    """The words that a passage about this change would use, each with its weight."""
    words: dict[str, int] = {}
    for file in diffs:
        names, enclosing = {posixpath.basename(file.path).partition(".")[0]}, ""
        for text, _ in file.lines:
            if definition := _DEFINITION.search(text):
                enclosing = definition[1]
            if text.startswith(("+", "-")):
                names.add(enclosing)
                words = dict.fromkeys(_words(text), 1) | words if len(words) < 2000 else words
        words |= dict.fromkeys(_words(" ".join(names)), _NAME_WEIGHT)
    return words


def shortened(texts: dict[str, str], words: dict[str, int], limit: int) -> tuple[Reference, ...]:
    """Short files stay whole. The others share the rest of `limit`, and keep their passages that best match `words`."""
    whole = {}
    for left, path in zip(range(len(texts), 0, -1), sorted(texts, key=lambda path: len(texts[path])), strict=True):
        if len(texts[path]) <= limit // left:
            whole[path], limit = texts[path], limit - len(texts[path])
    passages = [(path, passage) for path in texts if path not in whole for passage in _passages(texts[path])]
    mentioned = [_words(passage) & words.keys() for _, passage in passages]
    spread = Counter(word for found in mentioned for word in found)
    # A word that most passages have says little about any of them.
    scores = [sum(words[w] * math.log((1 + len(passages)) / spread[w]) for w in sorted(found)) for found in mentioned]
    chosen = set()
    for index in sorted(range(len(passages)), key=lambda index: -scores[index]):
        if scores[index] and len(passages[index][1]) <= limit:
            chosen.add(index)
            limit -= len(passages[index][1]) + len(_GAP)
    kept: dict[str, list[str]] = {}
    for index in sorted(chosen):
        path, passage = passages[index]
        kept.setdefault(path, []).append(passage if index - 1 in chosen else f"{_GAP}\n{passage}")
    cut = {path: "\n\n".join(parts) for path, parts in kept.items()}
    return tuple(Reference(path, text) for path in texts if (text := whole.get(path) or cut.get(path)))


def _passages(text: str) -> Iterator[str]:
    """Runs of paragraphs. Each starts with the heading of its section, which often names what it is about."""
    heading, passage = "", ""
    for paragraph in re.split(r"\n\s*\n", text):
        title = _HEADING.match(paragraph)
        for piece in re.findall(rf"(?s).{{1,{_PASSAGE}}}(?:\n|\Z)|.{{{_PASSAGE}}}", paragraph):
            if passage and (title or len(passage) + len(piece) > _PASSAGE):
                yield passage
                passage = "" if title else heading
            heading, title = title[0][:100] if title else heading, None
            passage = f"{passage}\n\n{piece.rstrip()}" if passage else piece.rstrip()
    if passage:
        yield passage


def _words(text: str) -> set[str]:
    """Names whole and in their parts, since prose says "late fee" for `late_fee`."""
    whole = re.findall(r"[^\W\d]\w{2,}", text)
    parts = re.findall(r"[A-Z]?[a-z]{3,}", text)
    return {word.lower().strip("_").removesuffix("s") for word in (*whole, *parts)}
