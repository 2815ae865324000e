"""Asks the application itself for its routes and commands, on the base and on the head."""

from __future__ import annotations

from gatekeeper.core.schema import SchemaError, build
from gatekeeper.errors import GateError
from gatekeeper.project.model import Project
from gatekeeper.report.parts import Effect
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject
from gatekeeper.system import cancellation

_MAKES_AN_APPLICATION = r"\b(FastAPI|Flask|Starlette|Typer)\(|@click\.(group|command)\b"
_MOST_MODULES = 20
Interface = dict[str, list[str]]  # under "route" and "command"


def interfaces(subject: Subject) -> list[Interface]:
    """Return the base's and the head's. Empty unless both could be started."""

    def ask(side: Project) -> Interface:
        paths = side.mentioning(_MAKES_AN_APPLICATION, filter(side.is_product, side.sources))
        modules = [side.module_of(path) for path in paths if not path.endswith("__main__.py")][:_MOST_MODULES]
        django = how_to_set_up(subject.python, side) if side.layout.manage_py else None
        if not (modules or django):
            return {"route": [], "command": []}
        answer = subject.run_script(side, "describe_interface.py", {"modules": modules, "django": django}).answer
        return {kind: build(list[str], answer.get(kind)) for kind in ("route", "command")}

    try:
        return cancellation.parallel(ask, [subject.base, subject.head])
    except (CannotCheck, GateError, SchemaError, AttributeError):  # what the source says will do
        return []


def is_covered(written: Effect, asked: list[Effect]) -> bool:
    """Whether the application named the same thing, with the prefix or the parent command that the source lacks."""
    last_word = written.name.rpartition(" ")[2].rstrip("/")
    return any(each.how == written.how and last_word in each.name for each in asked)
