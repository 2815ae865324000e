"""The old tests that a pending verifier replaces. A person approves the list once, when it is merged."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gatekeeper.core.text import name_some
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier

_MOST_NAMED = 20


def released_by(sides: Sides) -> dict[str, str]:
    """Return the tests that this change may alter or remove, each with the name of the verifier that replaces it.

    The list is the base's. It counts only where the change removes `pending`, so that the verifier has to be met.
    """
    finished = (old for old, new in sides.successors.items() if old.pending and new and not new.pending)
    return {test: old.name for old in finished for test in old.settings.replaces}


def newly_listed(new: Verifier, old: Verifier | None) -> Iterator[Finding]:
    approved = old.settings.replaces if old else ()
    if added := [_described(test, new) for test in new.settings.replaces if new.pending and test not in approved]:
        message = f"the change that meets {new.title} may alter or remove {name_some(added, _MOST_NAMED)}"
        yield finding("verifiers/replaces-tests", message, new.settings_path, detail=new.reference)


def _described(test: str, verifier: Verifier) -> str:
    path, *_, name = test.split("::")
    is_there = re.search(rf"\b(def|class) {re.escape(name)}\b", verifier.tree.text(path))
    return f"`{test}`" if is_there else f"`{test}` (which that file does not define)"
