"""The files that decide what the gate and CI do, by their paths from the repository's root."""

import re

from gatekeeper.repo.workflows import OTHER_SYSTEMS, WORKFLOW

CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
# What a workflow may lead to. A file with no extension may be a shell script or a Makefile.
_CALLED_BY_CI = re.compile(
    r"(^|/)(action\.ya?ml|tox\.(ini|toml)|noxfile\.py|pyproject\.toml|setup\.cfg|\.pre-commit-config\.yaml"
    r"|\.justfile|[^/]+\.(sh|bash|mk)|[^/.]+)$"
)


def can_affect_ci(path: str) -> bool:
    return bool(WORKFLOW.fullmatch(path) or path in OTHER_SYSTEMS or _CALLED_BY_CI.search(path))
