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
from gatekeeper.project import instructions
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.judge.diff import FileDiff

_README = re.compile(r"(?i)readme(\.(md|markdown|rst|txt|adoc|org))?")
_HEADING = re.compile(r"#{1,6} .*|.+\n[=~^-]{3,}$", re.MULTILINE)
_DEFINITION = re.compile(r"\b(?:def|class) +(\w+)")
# These numbers are judgements.
_LONGEST_PASSAGE = 1200  # characters: a few paragraphs
_LONGEST_HEADING = 100  # characters
_MOST_FILES = 200
_MOST_WORDS = 2000  # that are taken from the changed lines
_MOST_FOLDERS_BEFORE_A_PATH = 20  # in a word of the task
_NAME_WEIGHT = 5  # of a changed function's or file's name, against any other word on a changed line
_GAP = "[...]"
# A part of a paragraph that fits a passage. It ends with a line, unless one line is too long.
_PIECE = re.compile(rf"(?s).{{1,{_LONGEST_PASSAGE}}}(?:\n|\Z)|.{{{_LONGEST_PASSAGE}}}")


@dataclass(frozen=True)
class Reference:
    path: str
    text: str  # the whole file, or its passages that mention what changed


def select(tree: Tree, settings: Judge, task: str, diffs: Sequence[FileDiff]) -> tuple[Reference, ...]:
    """The references, in at most a third of `request_characters`."""
    excluded = GitIgnoreSpec.from_lines(settings.exclude)
    if settings.references is None:
        for_agents = (path for path in instructions.files(tree) if "contributing" not in path.lower())
        found = [*_named_in_task(tree, task), *_readmes(tree)[:1], *for_agents]
    else:
        found = list(_listed_paths(tree, settings.references))
    paths = [path for path in dict.fromkeys(found) if not excluded.match_file(path)][:_MOST_FILES]
    tree.load(paths)
    texts = {path: tree.text(path).replace("\r\n", "\n").strip() for path in paths}
    documents = {path: text for path, text in texts.items() if text and "\0" not in text}
    return shortened(documents, changed_words(diffs), settings.request_characters // 3)


def _named_in_task(tree: Tree, task: str) -> Iterator[str]:
    """Yield the files that the task names: by their path, or by a name that only one file has."""
    files_with_name = Counter(map(posixpath.basename, tree.files))
    by_name = {posixpath.basename(path): path for path in tree.files}
    for word in re.findall(r"[\w./-]*\w", task):
        parts = word.split("/")  # the path may end a URL, or start at the root of a monorepo
        endings = ("/".join(parts[start:]) for start in range(min(len(parts), _MOST_FOLDERS_BEFORE_A_PATH)))
        if path := next((ending for ending in endings if ending in tree.files), None):
            yield path
        elif "." in word and files_with_name[word] == 1:
            yield by_name[word]


def _readmes(tree: Tree) -> list[str]:
    """Return the READMEs at the root, in .github/ and in docs/, in that order."""
    return [
        path
        for folder in ("", ".github/", "docs/")
        for path in tree.files
        if path.startswith(folder) and _README.fullmatch(path.removeprefix(folder))
    ]


def _listed_paths(tree: Tree, patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        spec = GitIgnoreSpec.from_lines(["/" + posixpath.normpath(pattern).lstrip("/")])
        paths = list(filter(spec.match_file, tree.files))
        if not paths:
            raise UsageError(f"'judge.references' names {pattern}, which matches no file; fix the setting")
        yield from paths


def changed_words(diffs: Iterable[FileDiff]) -> dict[str, int]:
    """The words that a passage about this change would use, each with its weight."""
    weights: dict[str, int] = {}
    for file in diffs:
        names = {posixpath.basename(file.path).partition(".")[0]}
        last_definition = ""
        for text, _ in file.lines:
            if definition := _DEFINITION.search(text):
                last_definition = definition[1]
            if text.startswith(("+", "-")):
                names.add(last_definition)
                if len(weights) < _MOST_WORDS:
                    weights.update((word, 1) for word in _words(text) - weights.keys())
        weights |= dict.fromkeys(_words(" ".join(names)), _NAME_WEIGHT)
    return weights


def shortened(texts: dict[str, str], weights: dict[str, int], limit: int) -> tuple[Reference, ...]:
    """Fit the texts into `limit` characters. Short ones stay whole, and the others keep their best passages."""
    whole = _within_their_share(texts, limit)
    passages = [(path, passage) for path in texts if path not in whole for passage in _passages(texts[path])]
    room = limit - sum(map(len, whole.values()))
    chosen = _best_passages([passage for _, passage in passages], weights, room)
    kept = {path: [text] for path, text in whole.items()}
    for index in sorted(chosen):
        path, passage = passages[index]
        kept.setdefault(path, []).append(passage if index - 1 in chosen else f"{_GAP}\n{passage}")
    return tuple(Reference(path, "\n\n".join(kept[path])) for path in texts if path in kept)


def _within_their_share(texts: dict[str, str], limit: int) -> dict[str, str]:
    """The texts that fit into an equal share of `limit`. What a short one does not use goes to the longer ones."""
    found = {}
    for position, path in enumerate(sorted(texts, key=lambda path: len(texts[path]))):
        share = limit // (len(texts) - position)
        if len(texts[path]) <= share:
            found[path] = texts[path]
            limit -= len(texts[path])
    return found


def _best_passages(passages: list[str], weights: dict[str, int], room: int) -> set[int]:
    """Return the positions of the passages that score best on the weighted words, as many as fit in `room`."""
    words_in = [_words(passage) & weights.keys() for passage in passages]
    passages_with = Counter(word for words in words_in for word in words)
    # A word that most passages have says little about any of them.
    rarity = {word: math.log((1 + len(passages)) / number) for word, number in passages_with.items()}
    scores = [sum(weights[word] * rarity[word] for word in sorted(words)) for words in words_in]
    chosen = set()
    for index in sorted(range(len(passages)), key=lambda index: -scores[index]):
        if scores[index] and len(passages[index]) <= room:
            chosen.add(index)
            room -= len(passages[index]) + len(_GAP)
    return chosen


def _passages(text: str) -> Iterator[str]:
    """Split a text into runs of paragraphs. Each starts with its section's heading, which often names its subject."""
    heading = ""
    passage = ""
    for paragraph in re.split(r"\n\s*\n", text):
        if title := _HEADING.match(paragraph):
            if passage:
                yield passage
            heading = title[0][:_LONGEST_HEADING]
            passage = ""
        for piece in _PIECE.findall(paragraph):
            if passage and len(passage) + len(piece) > _LONGEST_PASSAGE:
                yield passage
                passage = heading
            passage = f"{passage}\n\n{piece.rstrip()}" if passage else piece.rstrip()
    if passage:
        yield passage


def _words(text: str) -> set[str]:
    """Return the text's words, with names also in their parts: `late_fee` gives "late_fee", "late" and "fee"."""
    whole = re.findall(r"[^\W\d]\w{2,}", text)
    parts = re.findall(r"[A-Z]?[a-z]{3,}", text)
    return {word.lower().strip("_").removesuffix("s") for word in (*whole, *parts)}
