"""Checks that Alembic's migrations produce the tables that the models describe, and that they have one head."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gatekeeper.core.text import name_some, one_line
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.subject import Subject, line_of
from gatekeeper.syntax.imports import When

_DEFINES_TABLES = r"__tablename__|\bTable\(|table *= *True|\bColumn\(|mapped_column|Mapped\["
_PLANTED = b"""
import sqlalchemy
from alembic import op

revision, down_revision, branch_labels = "gatekeeper_plant", None, ["gatekeeper_plant"]


def upgrade():
    op.create_table("gatekeeper" + "_table", sqlalchemy.Column("id", sqlalchemy.Integer))
"""
_WORDS = {"fk": "foreign key", "constraint": "constraint", "index": "index"}


def _folders(side: Project) -> list[str]:
    """Each folder of migrations: it has Alembic's env.py, and revisions."""
    scripts = side.mentioning(r"(from|import) alembic", (p for p in side.sources if p.endswith("/env.py")))
    return [folder for folder in map(posixpath.dirname, scripts) if _revisions(side, folder)]


def _revisions(side: Project, folder: str) -> list[str]:
    return side.mentioning(r"down_revision", (path for path in side.tree.under(folder) if path.endswith(".py")))


def check(subject: Subject) -> list[Finding] | None:
    folders = _folders(subject.head) if subject.touched_sources else []
    if not (folders := [folder for folder in folders if _is_affected(subject, folder)]):
        return None
    return [found for folder in folders for found in _findings(subject, folder)]


def _is_affected(subject: Subject, folder: str) -> bool:
    """Whether the change edits a migration, or what env.py may import. Any module may define a table."""
    head = subject.head
    if any(path.startswith(f"{folder}/") for path in subject.touched_sources):
        return True
    if not subject.changed_at_import:
        return False
    loaded = head.reachable([f"{folder}/env.py"], *When)
    is_unknown = len(loaded) == 1 or head.mentioning(r"import_module|pkgutil|current_app", loaded)
    return bool(is_unknown) or any(path in loaded or path not in head.tree for path in subject.changed_at_import)


def _run(subject: Subject, side: Project, folder: str) -> Any:
    """Alembic is run from the folder of its settings file, which is the nearest one at or above the migrations."""
    parts = folder.split("/")
    places = [posixpath.join(*parts[:depth], "alembic.ini") for depth in range(len(parts), -1, -1)]
    ini = next((place for place in places if place in side.tree), "")
    in_the_folder = ini == places[0] or f"{posixpath.dirname(ini)}/__init__.py" in side.tree
    directory = side.owner_of(folder) if in_the_folder or not ini else posixpath.dirname(ini)
    request = {"ini": ini, "folder": folder, "directory": directory or "."}
    return subject.run_script(side, "alembic_changes.py", request)


def _findings(subject: Subject, folder: str) -> Iterator[Finding]:
    head = subject.head
    after = subject.on_head(lambda side: _run(subject, side, folder))
    if not (after["errors"] or after["changes"] or "env_error" in after or len(after["heads"]) > 1):
        return
    before = _run(subject, subject.base, folder) if folder in _folders(subject.base) else dict.fromkeys(after, ())
    written = [path for path in _revisions(head, folder) if path in subject.touched]
    uses_flask = "current_app" in head.tree.text(f"{folder}/env.py")
    tool = "flask db" if uses_flask else "alembic"
    place = next(iter(written), None)
    if after["errors"] and not before["errors"]:
        message = f"Alembic cannot put the migrations in order: {after['errors'][0]}"
        yield finding("smoke/broken-migration", message, place, detail=f"$ {tool} history")
    if len(after["heads"]) > max(1, len(before["heads"])):
        message = f"the migrations have {len(after['heads'])} heads: {', '.join(after['heads'])}"
        fix = f"set the new migration's `down_revision` to the other head, or run `{tool} merge heads`"
        yield finding("smoke/migration-heads", message, place, fix=fix, detail=f"$ {tool} heads")
    if error := after.get("env_error"):
        ran_before = bool(before["heads"]) and not before.get("env_error")
        yield _env_py_fails(f"{folder}/env.py", error, ran_before, after["env_error_is_a_mistake"])
    base_was_compared = not (before["errors"] or before.get("env_error"))
    new = _new_changes(before, after) if base_was_compared else []
    migrations = [head.tree.text(path) for path in written]
    unsure = [change for change in new if _may_be_migrated(change, before, after, migrations)]
    changes = [change for change in new if change not in unsure]
    if unsure:
        what = name_some([_in_words(*change) for change in unsure])
        message = f"could not check whether the new migrations make these changes, since they ran on SQLite: {what}"
        yield finding("smoke/not-checked", message, place, fix=f"run `{tool} check` on the project's own database")
    if before.get("env_error") and after["changes"]:
        message = "could not check which differences from the models are new: env.py does not run on the base"
        yield finding("smoke/not-checked", message, f"{folder}/env.py", detail=str(before["env_error"]))
    if changes:
        steps = [_in_words(*change) for change in changes]
        _, table, name = changes[0]
        models = head.mentioning(_DEFINES_TABLES, (p for p in subject.touched_sources if not p.startswith(folder)))
        lines = {path: line_of(head.tree, path, name or table) for path in models}
        path = next((path for path in models if lines[path]), next(iter(models), place))
        fix = f"run `{tool} {'migrate' if uses_flask else 'revision --autogenerate'}`, read the new file, and commit it"
        message = f"the models have changes that no migration makes: {name_some(steps)}"
        detail = "\n".join([f"$ {tool} upgrade head && {tool} check", *(f"  - {step}" for step in steps)])
        yield finding("smoke/missing-migration", message, path, lines.get(path or ""), fix=fix, detail=detail)


def _env_py_fails(path: str, traceback: str, ran_before: bool, is_a_mistake: bool) -> Finding:
    cause = one_line(traceback.strip().rpartition("\n")[2])
    if ran_before and is_a_mistake:
        return finding("smoke/check-broken", f"{path} no longer runs: {cause}", path, detail=traceback)
    if ran_before:
        fix = "correct the error, or provide what it needs where the gate runs"
        return finding("smoke/new-requirement", f"{path} no longer runs: {cause}", path, fix=fix, detail=traceback)
    message = f"could not compare the models with the migrations, because {path} does not run: {cause}"
    return finding("smoke/not-checked", message, path, detail=traceback)


def _new_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[list[str]]:
    """The differences between models and migrations that the base did not have. A table stands for its parts."""
    never_migrated = {table for kind, table, _ in before["changes"] if kind == "add_table"}
    changes = [each for each in after["changes"] if each not in before["changes"] and each[1] not in never_migrated]
    whole_tables = {table for kind, table, _ in changes if kind.endswith("_table")}
    return [
        [kind, table, name] for kind, table, name in changes if kind.endswith("_table") or table not in whole_tables
    ]


def _may_be_migrated(
    change: list[str], before: Mapping[str, Any], after: Mapping[str, Any], migrations: Sequence[str]
) -> bool:
    """Whether the difference may come only from migrating on SQLite, in place of the project's database."""
    kind, table, name = change
    skipped = [text for text in after["skipped"] if text not in before["skipped"]]
    is_the_same_everywhere = kind.endswith(("_table", "_column")) or kind == "modify_nullable"
    is_exact = (is_the_same_everywhere or after["is_sqlite"]) and not after["skipped"]
    word = re.escape(name.partition(",")[0] or table)
    return any(re.search(rf"\b{word}\b", text) for text in (skipped if is_exact else [*skipped, *migrations]))


def _in_words(kind: str, table: str, name: str) -> str:
    verb, _, thing = kind.partition("_")
    if verb == "modify":
        return f"change {'whether null is allowed in' if thing == 'nullable' else f'the {thing} of'} {table}.{name}"
    if thing in _WORDS:
        return f"{verb} {_WORDS[thing]} on {table} ({name})"
    return f"{verb} {thing} {table}{f'.{name}' if name else ''}"


def plant(project: Project) -> Tree | None:
    """A migration that makes a table which no model describes."""
    if not (folders := _folders(project)):
        return None
    path = f"{folders[0]}/versions/gatekeeper_plant.py"
    return project.tree.overlay({path: _PLANTED})
