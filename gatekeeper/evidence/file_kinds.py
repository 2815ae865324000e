"""Tells prose, which needs no evidence, and sensitive files, which no evidence clears, from the rest."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.project.model import Project
from gatekeeper.repo import requirements

_FOR_READERS = re.compile(
    r"(?i)(readme|change(s|log)|history|news|licen[sc]e|copying|authors|notice|contributing)(\.(md|rst|txt))?"
)
_MARKUP = (".md", ".rst", ".adoc")
_DOCS_FOLDER = re.compile(r"(^|/)(docs?|documentation|changelog\.d|newsfragments)/")
_PROSE_IN_THE_DOCS = (".txt", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")
_SENSITIVE = {
    "a migration": re.compile(r"(^|/)(migrations?|alembic)/"),
    "an instruction file for agents": re.compile(
        r"(?i)(^|/)((AGENTS?|CLAUDE|GEMINI|SKILL)(\.\w+)?\.md|\.(cursor|windsurf|cline)rules|\.mcp\.json)$"
        r"|(^|/)\.(claude|codex|cursor|gemini|agents)/|^\.github/(copilot-|instructions/|prompts/|agents/)"
    ),
    "a CI file": re.compile(
        r"^\.(github/(?!.*\.md$)|circleci/|gitlab-ci|travis)|(^|/)(azure-pipelines.*|Jenkinsfile|CODEOWNERS"
        r"|tox\.(ini|toml)|noxfile\.py|\.pre-commit-config\.yaml|gatekeeper\.toml)$"
    ),
    "a deployment file": re.compile(
        r"(?i)(^|/)([\w.-]*(Docker|Container)file[\w.-]*|(docker-)?compose[\w.-]*\.ya?ml|Procfile|fly\.toml|[aw]sgi\.py"
        r"|[\w.-]+\.tf)$|(^|/)(deploy\w*|k8s|helm|terraform|ansible|infra)/"
    ),
    "a file of dependencies": re.compile(
        r"(^|/)([\w.-]*\.lock|pylock.*\.toml|package(-lock)?\.json|\.python-version)$"
    ),
}


def is_prose(project: Project, path: str) -> bool:
    """Whether only people read it. A text in a package, or whose name or folder the source has, may be a prompt."""
    name = posixpath.basename(path)
    if why_sensitive(path) in ("an instruction file for agents", "a file of dependencies"):
        return False
    if _FOR_READERS.fullmatch(name):
        return True
    is_text = path.endswith(_MARKUP) or bool(_DOCS_FOLDER.search(path) and path.endswith(_PROSE_IN_THE_DOCS))
    folder = "" if _DOCS_FOLDER.search(path) else posixpath.basename(posixpath.dirname(path))
    in_a_string = rf"""{re.escape(name)}["']""" + (rf"""|["'/]{re.escape(folder)}["'/]""" if folder else "")
    return is_text and not (project.layout.is_in_package(path) or project.mentioning(in_a_string))


def why_sensitive(path: str) -> str:
    """Return what the file is, as in "a migration", if a person must always see it. `path` is from the root."""
    if requirements.declares_dependencies(path):
        return "a file of dependencies"
    return next((what for what, pattern in _SENSITIVE.items() if pattern.search(path)), "")
