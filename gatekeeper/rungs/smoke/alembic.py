"""Checks that Alembic's migrations produce the tables that the models describe, and that they have one head."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.schema import build
from gatekeeper.core.text import name_some, one_line
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree, folders_above
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import migrations_on_rows
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject, line_of
from gatekeeper.syntax.imports import When

_DEFINES_TABLES = r"__tablename__|\bTable\(|table *= *True|\bColumn\(|mapped_column|Mapped\["
_IMPORTS_AT_RUN_TIME = r"import_module|pkgutil|current_app"
_PLANTED = b"""
import sqlalchemy
from alembic import op

revision, down_revision, branch_labels = "gatekeeper_plant", None, ["gatekeeper_plant"]


def upgrade():
    op.create_table("gatekeeper" + "_table", sqlalchemy.Column("id", sqlalchemy.Integer))
"""
_FILLS_NEW_COLUMNS_ITSELF = ("mysql", "mariadb")
_RULES_ON_A_TABLE = {"fk": "foreign key", "constraint": "constraint", "index": "index"}  # by Alembic's word


@dataclass(frozen=True)
class Difference:
    """A step that would have to be added to the migrations to arrive at the models."""

    kind: str  # in Alembic's words, such as "add_column" or "modify_nullable"
    table: str
    name: str = ""  # of the column; or of an index's or a constraint's columns, with commas between them

    @property
    def is_whole_table(self) -> bool:
        return self.kind.endswith("_table")

    @property
    def shows_on_any_database(self) -> bool:
        """Types, indexes and constraints may come out differently on SQLite."""
        return self.kind.endswith(("_table", "_column")) or self.kind == "modify_nullable"

    def __str__(self) -> str:
        verb, _, thing = self.kind.partition("_")
        if self.kind == "modify_nullable":
            return f"change whether null is allowed in {self.table}.{self.name}"
        if verb == "modify":
            return f"change the {thing} of {self.table}.{self.name}"
        if thing in _RULES_ON_A_TABLE:
            return f"{verb} {_RULES_ON_A_TABLE[thing]} on {self.table} ({self.name})"
        return f"{verb} {thing} {self.table}.{self.name}" if self.name else f"{verb} {thing} {self.table}"


@dataclass(frozen=True)
class Answer:
    """What runtime/alembic_changes.py found on one side. It stops at the first error."""

    order_error: str = ""  # why the migrations cannot be put in order
    heads: tuple[str, ...] = ()
    env_error: str = ""  # the traceback, if env.py does not run
    env_error_is_a_mistake: bool = False  # and not the lack of something from outside
    differences: tuple[Difference, ...] = ()
    skipped: tuple[str, ...] = ()  # the text of each statement, step or migration that SQLite could not run
    dialect: str | None = None  # the project's kind of database, such as "postgresql", if that is certain
    project_uses_sqlite: bool = False  # the project's own database is SQLite too

    @property
    def is_clean(self) -> bool:
        return not (self.order_error or self.env_error or self.differences) and len(self.heads) <= 1


def check(subject: Subject) -> list[Finding] | None:
    if not subject.touched_sources:
        return None
    folders = [folder for folder in _folders(subject.head) if _is_affected(subject, folder)]
    if not folders:
        return None
    return [found for folder in folders for found in _check_folder(subject, folder)]


def _folders(side: Project) -> list[str]:
    """Each folder of migrations: it has Alembic's env.py, and revisions."""
    scripts = side.mentioning(r"(from|import) alembic", (path for path in side.sources if path.endswith("/env.py")))
    return [folder for folder in map(posixpath.dirname, scripts) if _revisions(side, folder)]


def _revisions(side: Project, folder: str) -> list[str]:
    return side.mentioning(r"down_revision", (path for path in side.tree.under(folder) if path.endswith(".py")))


def _is_affected(change: ProjectChange, folder: str) -> bool:
    """Whether the change edits a migration, or what env.py may import. Any module may define a table."""
    head = change.head
    if any(path.startswith(f"{folder}/") for path in change.touched_sources):
        return True
    if not change.changed_at_import:
        return False
    loaded = head.reachable([f"{folder}/env.py"], *When)
    if loaded == {f"{folder}/env.py"} or head.mentioning(_IMPORTS_AT_RUN_TIME, loaded):
        return True  # we cannot tell where it gets the models from
    return any(path in loaded or path not in head.tree for path in change.changed_at_import)


def _check_folder(subject: Subject, folder: str) -> list[Finding]:
    after = subject.on_head(lambda side: _run(subject, side, folder))
    found = [] if after.order_error else _on_rows(subject, folder, after.dialect)
    if after.is_clean:
        return found
    before = _run(subject, subject.base, folder) if folder in _folders(subject.base) else Answer()
    return [*Comparison(subject, folder, before, after).findings(), *found]


def _on_rows(subject: Subject, folder: str, dialect: str | None) -> list[Finding]:
    revisions = _revisions(subject.head, folder)
    new = migrations_on_rows.added(subject, revisions)
    if len(new) in (0, len(revisions)) or dialect in _FILLS_NEW_COLUMNS_ITSELF:
        return []
    request = {**_where(subject.head, folder), "new": new, "dialect": dialect}
    return migrations_on_rows.findings(
        subject, lambda nulls: subject.run_script(subject.head, "alembic_on_rows.py", {**request, "with_nulls": nulls})
    )


def _run(subject: Subject, side: Project, folder: str) -> Answer:
    """Run the migrations in `folder` on SQLite, and compare the tables with the models."""
    return build(Answer, subject.run_script(side, "alembic_changes.py", _where(side, folder)).answer)


def _where(side: Project, folder: str) -> dict[str, str]:
    """Return Alembic's settings file, the folder of migrations, and the folder to run it from.

    The settings file is the nearest alembic.ini at or above the migrations. Alembic is run from that file's folder, or
    from the project's if that folder is the migrations' own, or a package that the file's paths do not start from.
    """
    nearest_first = [posixpath.join(above, "alembic.ini") for above in folders_above(f"{folder}/env.py")]
    ini = next((path for path in nearest_first if path in side.tree), "")
    directory = posixpath.dirname(ini)
    locations = re.findall(r"(?m)^script_location *= *(\S+)", side.tree.text(ini))
    leads_from_there = any(posixpath.join(directory, each) == folder for each in locations)
    if not ini or directory == folder or (f"{directory}/__init__.py" in side.tree and not leads_from_there):
        directory = side.owner_of(folder)
    return {"ini": ini, "folder": folder, "directory": directory or "."}


@dataclass(frozen=True)
class Comparison:
    """Decides, for one folder of migrations, what is wrong on the head that was not wrong on the base."""

    change: ProjectChange
    folder: str
    before: Answer
    after: Answer

    def findings(self) -> list[Finding]:
        return [*self._of_order(), *self._of_env_py(), *self._of_differences()]

    @property
    def _env_py(self) -> str:
        return f"{self.folder}/env.py"

    @property
    def _tool(self) -> str:
        uses_flask_migrate = "current_app" in self.change.head.tree.text(self._env_py)
        return "flask db" if uses_flask_migrate else "alembic"

    @cached_property
    def _new_migrations(self) -> list[str]:
        """The migrations that the change adds or edits."""
        return [path for path in _revisions(self.change.head, self.folder) if path in self.change.touched]

    @property
    def _first_new_migration(self) -> str | None:
        return next(iter(self._new_migrations), None)

    def _of_order(self) -> Iterator[Finding]:
        path = self._first_new_migration
        if self.after.order_error and not self.before.order_error:
            message = f"Alembic cannot put the migrations in order: {self.after.order_error}"
            yield finding("smoke/broken-migration", message, path, detail=f"$ {self._tool} history")
        elif self.after.order_error:
            cause = one_line(self.after.order_error)
            yield finding("smoke/not-checked", f"the migrations cannot be loaded on the base either: {cause}", path)
        heads = self.after.heads
        if len(heads) > max(1, len(self.before.heads)):
            message = f"the migrations have {len(heads)} heads: {', '.join(heads)}"
            fix = f"set the new migration's `down_revision` to the other head, or run `{self._tool} merge heads`"
            yield finding("smoke/migration-heads", message, path, fix=fix, detail=f"$ {self._tool} heads")

    def _of_env_py(self) -> Iterator[Finding]:
        path, traceback = self._env_py, self.after.env_error
        if not traceback:
            return
        cause = one_line(traceback.strip().rpartition("\n")[2])
        ran_before = bool(self.before.heads) and not self.before.env_error
        if not ran_before:
            message = f"could not compare the models with the migrations, because {path} does not run: {cause}"
            yield finding("smoke/not-checked", message, path, detail=traceback)
        elif self.after.env_error_is_a_mistake:
            yield finding("smoke/check-broken", f"{path} no longer runs: {cause}", path, detail=traceback)
        else:
            fix = "correct the error, or provide what it needs where the gate runs"
            yield finding("smoke/new-requirement", f"{path} no longer runs: {cause}", path, fix=fix, detail=traceback)

    def _of_differences(self) -> Iterator[Finding]:
        if self.before.env_error and self.after.differences:
            message = "could not check which differences from the models are new: env.py does not run on the base"
            yield finding("smoke/not-checked", message, self._env_py, detail=self.before.env_error)
        if self.before.env_error or self.before.order_error:
            return
        new = self._new_differences()
        unsure = [difference for difference in new if self._may_be_migrated(difference)]
        if unsure:
            what = name_some([str(difference) for difference in unsure])
            message = f"could not check whether the new migrations make these changes, since they ran on SQLite: {what}"
            fix = f"run `{self._tool} check` on the project's own database"
            yield finding("smoke/not-checked", message, self._first_new_migration, fix=fix)
        if certain := [difference for difference in new if difference not in unsure]:
            yield self._missing_migration(certain)

    def _new_differences(self) -> list[Difference]:
        """Return the differences that the base did not have. That of a whole table stands for those of its parts."""
        old = self.before.differences
        never_migrated = {each.table for each in old if each.kind == "add_table"}
        new = [each for each in self.after.differences if each not in old and each.table not in never_migrated]
        whole_tables = {each.table for each in new if each.is_whole_table}
        return [each for each in new if each.is_whole_table or each.table not in whole_tables]

    def _may_be_migrated(self, difference: Difference) -> bool:
        """Whether a migration may make this change after all, and only failed to on SQLite.

        That is assumed if its column or table is named in a newly skipped step, or in a new migration where SQLite may
        differ from the real database.
        """
        doubtful = [text for text in self.after.skipped if text not in self.before.skipped]
        sqlite_is_faithful = (
            difference.shows_on_any_database or self.after.project_uses_sqlite
        ) and not self.after.skipped
        if not sqlite_is_faithful:
            doubtful += map(self.change.head.tree.text, self._new_migrations)
        word = re.escape(difference.name.partition(",")[0] or difference.table)
        return any(re.search(rf"\b{word}\b", text) for text in doubtful)

    def _missing_migration(self, differences: Sequence[Difference]) -> Finding:
        tool = self._tool
        steps = [str(difference) for difference in differences]
        path, line = self._place_in_models(differences[0])
        subcommand = "revision --autogenerate" if tool == "alembic" else "migrate"
        fix = f"run `{tool} {subcommand}`, read the new file, and commit it"
        message = f"the models have changes that no migration makes: {name_some(steps)}"
        detail = "\n".join([f"$ {tool} upgrade head && {tool} check", *(f"  - {step}" for step in steps)])
        return finding("smoke/missing-migration", message, path, line, fix=fix, detail=detail)

    def _place_in_models(self, difference: Difference) -> tuple[str | None, int | None]:
        """The first line that names it, in a changed file that defines tables."""
        head = self.change.head
        changed = (path for path in self.change.touched_sources if not path.startswith(self.folder))
        models = head.mentioning(_DEFINES_TABLES, changed)
        for path in models:
            if line := line_of(head.tree, path, difference.name or difference.table):
                return path, line
        return next(iter(models), self._first_new_migration), None


def plant(project: Project) -> Tree | None:
    """Return the project with a migration that makes a table which no model describes."""
    folders = _folders(project)
    return project.tree.overlay({f"{folders[0]}/versions/gatekeeper_plant.py": _PLANTED}) if folders else None
