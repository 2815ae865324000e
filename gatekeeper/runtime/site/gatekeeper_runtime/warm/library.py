"""What is known of each module that the warm process has imported ahead of time."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Library:
    """One module, and all that its import depended on. In a fork where any of that differs, it must not be used."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.module: Any = None
        self.place: object = None  # see `place_of`; only for a module at the top level that was found on the path
        self.imports: set[str] = set()
        self.missing: set[str] = set()  # the modules at the top level that it tried to import, in vain
        self.variables: dict[str, str | None] = {}  # the environment variables that it read
        self.borrowed: dict[tuple[str, str], object] = {}  # the functions and classes of `from module import name`


LIBRARIES: dict[str, Library] = {}  # in the order in which their imports ended


def place_of(spec: Any) -> object:
    """A module's file, or the folders of a namespace package. None if it has no spec."""
    return spec and (spec.origin or list(spec.submodule_search_locations or ()))


def namespace_of(module: object) -> dict[str, Any]:
    """A module's variables. Unlike `vars`, this does not wake a module that loads itself when it is first used."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return namespace
