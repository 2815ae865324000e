"""A place where a conversation may have left work: a checkout, or a branch that is not checked out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gatekeeper.agent.start import Start
from gatekeeper.repo import snapshot
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.trial import location
from gatekeeper.trial.copy import remove


@dataclass(frozen=True)
class Place:
    git: Git
    ref: str = "HEAD"  # the full name of a branch, or HEAD for the working tree of `git`

    @property
    def branch(self) -> str:
        """Its full name; "" for a detached HEAD."""
        return self.git.full_name(self.ref)

    @property
    def name(self) -> str:
        if self.ref == "HEAD":
            return f"the worktree {self.git.root}"
        return f"the branch {self.ref.split('/', 2)[2]}"

    @contextlib.contextmanager
    def opened(self, project: str, start: Start) -> Iterator[Change]:
        """Yield what is here, as a change since its last commit. Its git can read the noted tree too."""
        scratch = location.temporary_folder(self.git.root)
        try:
            change = Change.of_working_tree(self.git, self.git.root, "HEAD", scratch, project)
            if start.tree:
                snapshot.add_objects(scratch, start.folder)
            if self.ref != "HEAD":
                tip = self.git.text("rev-parse", self.ref)
                change.git.run("read-tree", tip)  # into the snapshot's index, for tests that ask git
                # As a working tree, it gets the checkout's ignored files, such as a built extension.
                change = replace(Change.between(change.git, tip, tip, project), in_working_tree=True)
            yield change
        finally:
            remove(scratch)
