"""Chooses what a model sees of the project.

It sees no file that git ignores, that `[judge] exclude` names, or that is named like a secret.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pathspec import GitIgnoreSpec

from gatekeeper.core.settings import Judge
from gatekeeper.project import instructions
from gatekeeper.repo.layout import Layout
from gatekeeper.rungs.judge.prompt import fenced
from gatekeeper.rungs.judge.shown_files import may_be_looked_up

# These keep a request at some 12,000 tokens.
_MOST_LISTED = 500
_MOST_FILES = 8
_MOST_BY_THEIR_WORDS = 3
_LONGEST_FILE = 6000  # characters
_AROUND_THE_SENTENCE = 12  # lines on each side
_LIKE_CODE = re.compile(r"`([^`]{3,60})`|\b(\w+[_.]\w[\w.]*|[A-Z][a-z]+[A-Z]\w*)")
SETTINGS_OF_TOOLS = (
    "pyproject.toml",
    "ruff.toml",
    ".ruff.toml",
    "setup.cfg",
    ".flake8",
    "mypy.ini",
    ".pre-commit-config.yaml",
)


@dataclass(frozen=True, eq=False)
class ShownProject:
    layout: Layout
    settings: Judge

    @cached_property
    def paths(self) -> list[str]:
        """Python first. No verifier is among them, so the author of the cases never sees a check."""
        tree, excluded = self.layout.tree, GitIgnoreSpec.from_lines(self.settings.exclude)
        own = (path for path in tree.files if tree.entries[path].is_file and not self.layout.is_verifier(path))
        visible = (path for path in own if may_be_looked_up(path, excluded.match_file))
        return sorted(visible, key=lambda path: (not path.endswith(".py"), path.count("/"), path))

    def about(self, sentence: str) -> str:
        """Return the rule with its surroundings, the list of files, and the files that it is likeliest to be about."""
        listed = "\n".join(sorted(self.paths[:_MOST_LISTED]))
        more = f"\n... and {len(self.paths) - _MOST_LISTED} more" if len(self.paths) > _MOST_LISTED else ""
        sections = [
            f"# The rule\n\n{sentence}",
            self._surroundings(sentence),
            f"# The project's files\n\nThe folder of verifiers is {self.layout.verifiers}",
            fenced("files", listed + more),
            self.files(["pyproject.toml", *self._with_its_words(sentence)]),
        ]
        return "\n\n".join(filter(None, sections))

    def files(self, wanted: Iterable[str], longest: int = _LONGEST_FILE) -> str:
        """Return the start of each wanted file that may be shown."""
        chosen = [path for path in dict.fromkeys(wanted) if path in self.paths][:_MOST_FILES]
        texts = {path: self.layout.tree.text(path) for path in chosen}
        return "\n\n".join(
            f"# {'The start of ' if len(text) > longest else ''}{json.dumps(path)}\n\n{fenced('file', text[:longest])}"
            for path, text in texts.items()
        )

    def _surroundings(self, sentence: str) -> str:
        path = instructions.file_with(self.layout.tree, sentence)
        if path is None or path not in self.paths:
            return ""
        lines, start = self.layout.tree.text(path).splitlines(), instructions.plain(sentence)[:30]
        at = next((number for number, line in enumerate(lines) if start in instructions.plain(line)), 0)
        excerpt = "\n".join(lines[max(at - _AROUND_THE_SENTENCE, 0) : at + _AROUND_THE_SENTENCE])
        return f"# Where it stands in {json.dumps(path)}\n\n{fenced('excerpt', excerpt)}"

    def _with_its_words(self, sentence: str) -> list[str]:
        words = {"".join(found).partition("(")[0] for found in _LIKE_CODE.findall(sentence)} - {""}
        modules = [path for path in self.paths if path.endswith(".py")]
        self.layout.tree.load(modules)
        hits = {path: sum(word in path or word in self.layout.tree.text(path) for word in words) for path in modules}
        ranked = sorted(modules, key=lambda path: (-hits[path], not self.layout.is_source(path)))
        return [path for path in ranked if hits[path]][:_MOST_BY_THEIR_WORDS]
