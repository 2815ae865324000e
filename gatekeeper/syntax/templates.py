"""Recognises the files that may be Jinja's or Django's templates."""

from __future__ import annotations

import re

from gatekeeper.repo.tree import Tree

_BY_NAME = re.compile(r"\.(jinja2?|j2)(\.\w+)?$|(^|/)(templates|jinja2)/.*\.(html?|txt|xml)$")
_MAY_BE_ONE = re.compile(r"(^|/)(templates?|jinja2)/|\.(html?|txt|xml|md|sql|tm?pl|jinja2?|j2)$")
_COMMENT = re.compile(rb"\{#.*?#\}|\{%\s*comment\b(?s:.*?)endcomment\s*%\}")


def has_a_fitting_name(path: str) -> bool:
    return bool(_MAY_BE_ONE.search(path))


def may_be_one(tree: Tree, path: str) -> bool:
    """Whether it is worth watching. Only an engine that compiles it shows that it is a template."""
    return path in tree and has_a_fitting_name(path) and (is_sure_to_be_one(tree, path) or has_tags(tree, path))


def is_sure_to_be_one(tree: Tree, path: str) -> bool:
    return bool(_BY_NAME.search(path)) or (path.endswith((".html", ".htm")) and has_tags(tree, path))


def has_tags(tree: Tree, path: str) -> bool:
    return re.search(rb"\{[{%]", tree.read(path) or b"") is not None


def lines_with_content(tree: Tree, path: str) -> set[int]:
    """Return the lines that are more than white space and the engine's comments."""
    text = _COMMENT.sub(lambda found: b"\n" * found[0].count(b"\n"), tree.read(path) or b"")
    return {number for number, line in enumerate(text.split(b"\n"), 1) if line.strip()}
