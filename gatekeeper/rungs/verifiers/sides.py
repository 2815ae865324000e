"""The verifiers of the base and of the head, and what the change does to them. Nothing here runs one."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core import settings
from gatekeeper.core.schema import suggest
from gatekeeper.errors import UsageError
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.discovery import discover
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import pair_up


@dataclass(frozen=True, eq=False)
class Sides:
    change: Change
    settings: settings.Verifiers
    layout_of: Callable[[Tree], Layout]
    required_names: tuple[str, ...] = ()  # as the caller wrote them

    @property
    def layout(self) -> Layout:
        return self.layout_of(self.change.head)

    @property
    def base_layout(self) -> Layout:
        return self.layout_of(self.change.base)

    @property
    def folder(self) -> str:
        return self.settings.folder.rstrip("/")

    def verifiers_in(self, tree: Tree) -> Mapping[str, Verifier]:
        return discover(self.layout_of(tree), self.settings.ignore)

    @cached_property
    def head(self) -> Mapping[str, Verifier]:
        return self.verifiers_in(self.change.head)

    @cached_property
    def base(self) -> Mapping[str, Verifier]:
        return self.verifiers_in(self.change.base)

    @cached_property
    def successors(self) -> Mapping[Verifier, Verifier | None]:
        """What each of the base's verifiers has become; None if it is gone."""
        return pair_up(self.change, self.base, self.head)

    @cached_property
    def predecessors(self) -> Mapping[Verifier, Verifier]:
        """The base's version of each of the head's verifiers that is not new."""
        return {new: old for old, new in self.successors.items() if new}

    @cached_property
    def required(self) -> Mapping[str, Verifier | None]:
        """Each required name, with the head's verifier of that name or what the base's was renamed to."""
        if not self.required_names:
            return {}
        renamed = {old.name: new for old, new in self.successors.items()}
        return {name: self.head.get(name) or renamed.get(name) for name in map(_name_in, self.required_names)}

    def named(self, name_or_folder: str) -> Verifier:
        """Return the head's verifier of that name. Raises UsageError if there is none, or its settings are broken."""
        name = _name_in(name_or_folder)
        if name not in self.head:
            advice = suggest(name, self.head) if self.head else f"make it with `gatekeeper verifier new {name}`"
            raise UsageError(f"no verifier '{name_or_folder}' in {self.folder}/; {advice}")
        verifier = self.head[name]
        if verifier.settings_error:
            raise UsageError(verifier.settings_error)
        return verifier

    def is_touched(self, verifier: Verifier) -> bool:
        """Whether its folder changed, or any script, helper or data file that it is made of."""
        touched = self.change.touched
        if not touched.isdisjoint(verifier.paths):
            return True
        needs = dependencies_of(verifier)
        return not touched.isdisjoint(needs.own | needs.mentioned)

    def changed_results(self, verifier: Verifier) -> list[str]:
        """Return the verifier's results that the change wrote, or altered through a link or by deleting a part."""
        if not verifier.settings.targets or verifier.whole_tree:
            return []
        head = self.change.head
        results = verifier.results_among([*self.change.touched, *self._links_to_touched_files])
        return [path for path in results if path in head.entries or head.under(path)]

    @cached_property
    def _links_to_touched_files(self) -> list[str]:
        head, touched = self.change.head, self.change.touched
        return [path for path, entry in head.entries.items() if not entry.is_file and head.resolve(path) in touched]


def _name_in(name_or_folder: str) -> str:
    return posixpath.basename(name_or_folder.strip().rstrip("/"))
