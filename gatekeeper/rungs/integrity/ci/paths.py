"""The files that decide what the gate and CI do, by their paths from the repository's root."""

import re

from gatekeeper.repo.workflows import OTHER_SYSTEMS, WORKFLOW

CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
# The files that a workflow may lead to.
_CALLED_BY_CI = re.compile(
    r"""
    (^|/)
    ( action\.ya?ml | tox\.(ini|toml) | noxfile\.py | pyproject\.toml | setup\.cfg
    | \.pre-commit-config\.yaml | \.justfile
    | [^/]+\.(sh|bash|mk)
    | [^/.]+                # a file with no extension may be a shell script or a Makefile
    )$
    """,
    re.VERBOSE,
)


def can_affect_ci(path: str) -> bool:
    return bool(WORKFLOW.fullmatch(path) or path in OTHER_SYSTEMS or _CALLED_BY_CI.search(path))
