"""What is known of one lock file, whichever tool wrote it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from gatekeeper.repo.requirements import Dependency


@dataclass(frozen=True)
class Lock:
    path: str
    update_command: str = ""
    check_command: str = ""  # it shows that the lock is stale
    declared_in: str = ""  # the file whose dependencies it locks
    disagreements: Mapping[str, str] = field(default_factory=dict)  # what is wrong, by the name of the package
    wrong_versions: Mapping[str, str] = field(default_factory=dict)  # likewise, of the project's own packages
    # For the tools that keep a hash of the declarations.
    recorded_hash: str = ""
    right_hashes: tuple[str, ...] = ()  # one for each way in which releases of the tool have computed it
    written_by: str = ""  # differs if another release of the tool may have written it


def beside(path: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def own_name(pyproject: Mapping[str, Any]) -> str:
    return canonicalize_name(pyproject.get("project", {}).get("name", ""))


def unmet(declared: Iterable[Dependency], locked: Iterable[tuple[str, str]], project: str = "") -> dict[str, str]:
    """Return what is wrong, by package, for each requirement that no locked version meets.

    The project itself, and a requirement with a condition such as a platform, need not be locked.
    """
    versions: dict[str, list[str]] = {}
    for name, version in locked:
        versions.setdefault(canonicalize_name(name), []).append(version)
    found = {}
    for each in declared:
        if each.name == project or each.is_conditional:
            continue
        if each.name not in versions:
            found[each.name] = f"{each.name} is declared, and is not locked"
        elif not any(_allows(each.specifier, version) for version in versions[each.name]):
            found[each.name] = f"{each} is declared, and {', '.join(versions[each.name])} is locked"
    return found


def _allows(specifier: str, version: str) -> bool:
    """Whether the version meets the specifier. If either is missing or cannot be read, it is taken to."""
    if not (specifier and version):
        return True
    from poetry.core.constraints.version import Version, parse_constraint  # it reads the standard syntax too

    try:
        return parse_constraint(specifier).allows(Version.parse(version))
    except ValueError:
        return True
