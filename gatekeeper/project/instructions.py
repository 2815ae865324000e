"""The files in which a project writes down its rules for agents and contributors."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gatekeeper.repo.tree import Tree

_FILE = re.compile(
    r"(?i)(^|/)((AGENTS?|CLAUDE|GEMINI)\.md|CONTRIBUTING(\.(md|rst|txt))?|copilot-instructions\.md)$"
    r"|(^|/)\.(cursor|windsurf|cline)rules$|(^|/)\.(cursor|claude)/rules/|(^|/)\.github/instructions/"
)
_CODE_BLOCK_OR_HEADING = re.compile(r"(?ms)^\s*```.*?^\s*```|^#[^\n]*")
_LIST_MARK = re.compile(r"^\s*([-*+]|\d+[.)])\s+")
_WRAPPED = re.compile(r"(?<=\S) *\r?\n *(?![\s#|]|([-*+]|\d+[.)]) |$)")  # a line break within a paragraph
_DEMANDS = re.compile(r"(?i)\b(must|never|always|do not|don\Wt|avoid|should|prefer|only|use|no)\b")


def files(tree: Tree) -> list[str]:
    """Return their paths. A link to another of them is left out."""
    return sorted({tree.resolve(path) for path in tree.entries if _FILE.search(path)} & tree.entries.keys())


def says(tree: Tree, path: str, sentence: str) -> bool:
    """Whether the file has the sentence, whatever its line breaks, emphasis, letter case and full stop."""
    return bool(plain(sentence)) and plain(sentence) in plain(tree.text(tree.resolve(path)))


def file_with(tree: Tree, sentence: str) -> str | None:
    return next((path for path in files(tree) if says(tree, path, sentence)), None)


def plain(text: str) -> str:
    return " ".join(re.sub(r"[*`]", "", text).lower().split()).rstrip(".")


def demands_in(text: str) -> Iterator[str]:
    """Yield the paragraphs and list items whose words sound like a rule. This is for when no model can be asked."""
    for line in _WRAPPED.sub(" ", _CODE_BLOCK_OR_HEADING.sub("", text)).splitlines():
        if _DEMANDS.search(line) and not line.lstrip().startswith("|"):
            yield _LIST_MARK.sub("", line).strip()
