"""A question for a verifier, described as a value: what it judges, and in which tree."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import EXECUTABLE, FILE, Entry, Tree
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.verifier import Verifier

NEUTRAL_NAME = "result"  # a case is handed over under this name, which does not show the expected answer
Edit = Callable[[bytes], bytes]


@dataclass(frozen=True)
class Question:
    """One thing to ask a verifier. With neither `case` nor `at`, it is about the whole tree."""

    verifier: Verifier
    case: Case | None = None
    at: str | None = None  # the result's path in the tree; a case without one is handed over under a neutral name
    tree: Tree | None = None  # default: the verifier's own
    seed: int = 1  # for Python's hashes; a higher one marks a repeat
    traced: bool = False  # record the lines that run, or the outcome of each test
    by_user: bool = False  # `case` is a result that the user asked about
    edit: Edit | None = None  # applied to each file of the case
    # These two are for a verifier with `new_only`.
    change: Change | None = None  # the reasons on its base do not count; default: the change that is being checked
    counts_old_reasons: bool = False

    @property
    def is_experiment(self) -> bool:
        """Whether we made the input up: a case, or another tree. A run on the real results is no experiment."""
        return (self.case is not None and not self.by_user) or self.tree is not None

    @property
    def is_about_the_project(self) -> bool:
        """Whether it is about the verifier's own tree as it is, or a real result in it."""
        return self.case is None and self.tree is None

    @property
    def should_pass(self) -> bool:
        """Whether it is about a good case, or about the repository as it is."""
        if self.edit or self.tree:
            return False
        is_about_the_whole_tree = self.case is None and self.at is None
        return is_about_the_whole_tree or self.case in self.verifier.good

    @property
    def alters_tree(self) -> bool:
        return self.verifier.whole_tree or bool(self.case and self.at)

    def tree_to_run_in(self) -> Tree:
        """Return the tree to copy for this question. A patch is not in it yet: that is applied in the copy.

        Bad cases are left out, so that a verifier cannot look its answer up.
        """
        verifier, case = self.verifier, self.case
        tree = self.tree or verifier.layout.code
        if verifier.whole_tree:
            return _with_case(tree, case, self.at or "") if case and case.is_folder else tree
        good_cases = (path for path in verifier.paths if path.startswith(f"{verifier.folder}/good/"))
        tree = tree.taking(verifier.tree, good_cases)
        return _with_case(tree, case, self.at) if case and self.at else tree


Answers = Mapping[Question, Answer]


def _with_case(tree: Tree, case: Case, place: str) -> Tree:
    """Return the tree with the case in place of what is at `place`, or laid over the project if `place` is ""."""
    files = {posixpath.join(place, inner).rstrip("/"): file for inner, file in case.files.items()}
    if place:
        tree = tree.without(tree.under(place))
    tree = tree.overlay({path: file.data for path, file in files.items()})
    modes = {path: EXECUTABLE if file.executable else FILE for path, file in files.items()}
    return tree.overlay({path: Entry(mode, tree.entries[path].oid) for path, mode in modes.items()})


def about_results(verifier: Verifier, paths: Iterable[str]) -> list[Question]:
    """Return a question for each of these real results, or for a repository-wide verifier one about the tree."""
    if not verifier.runnable:
        return []
    if verifier.whole_tree:
        return [Question(verifier)]
    return [Question(verifier, at=path) for path in paths]
