"""New migrations are really applied, to tables with made-up rows."""

import pytest
from migration_samples import ALEMBIC, DJANGO, MODELS, django_migration, revision
from projects import append
from smoke_samples import assert_says, findings, slow_except


def django_change(field, *operations):
    steps = ", ".join(f"migrations.{each}" for each in operations)
    return {
        MODELS: lambda text: f"{text}    code = {field}\n",
        "library/migrations/0002.py": django_migration("0001", steps),
    }


def adds(field):
    return f"AddField('book', 'code', {field})"


def runs(body):
    return f"RunPython(lambda apps, editor: [{body} for book in apps.get_model('library', 'Book').objects.all()])"


NUMBER, UNIQUE = "models.IntegerField()", "models.IntegerField(unique=True, default=0)"
NULLABLE = "models.IntegerField(null=True)"
FILLS = runs("type(book).objects.filter(id=book.id).update(code=book.id)")
DJANGO_CASES = {
    "no default": ("migration-on-rows: the migration fails on a table that has rows: library_book.code may not be NULL", django_change(NUMBER, adds(NUMBER))),
    "one default for a unique column": ("library_book.code must be unique", django_change(UNIQUE, adds(UNIQUE))),
    "filled before it is unique": (None, django_change(UNIQUE, adds(NULLABLE), FILLS, f"AlterField('book', 'code', {UNIQUE})")),
    "never filled": ("may not be NULL", django_change(NUMBER, adds(NULLABLE), f"AlterField('book', 'code', {NUMBER})")),
    "filled from rows that only production has": ("not-checked", django_change(NUMBER, adds(NULLABLE), runs("book"), f"AlterField('book', 'code', {NUMBER})")),
    "a method that the migration's model lacks": ("has no attribute 'make_code'", django_change(NULLABLE, adds(NULLABLE), runs("book.make_code()"))),
    "SQL for another database": ("not-checked", django_change(NULLABLE, adds(NULLABLE), "RunSQL('CREATE EXTENSION vector')")),
}  # fmt: skip


@pytest.mark.parametrize(
    "name", slow_except(DJANGO_CASES, "one default for a unique column", "filled before it is unique")
)
def test_a_django_migration_must_apply_to_rows(repo, name):
    words, head = DJANGO_CASES[name]
    assert_says(findings(repo, "Django migrations", head, None, DJANGO), words)


def alembic_change(*steps):
    return {
        MODELS: lambda text: text + "    pages = sa.Column(sa.Integer, nullable=False)\n",
        **revision("b", "a", *steps),
    }


def added(options):
    return f"op.add_column('books', sa.Column('pages', sa.Integer, {options}))"


REQUIRES = "op.alter_column('books', 'pages', nullable=False)"
TITLE_REQUIRED = {MODELS: lambda text: text.replace("sa.String", "sa.String, nullable=False")}
ON_MYSQL = {"migrations/env.py": "from alembic import context\nfrom library.models import Base\ncontext.configure(url='mysql://', target_metadata=Base.metadata)\n"}  # fmt: skip
COPYING_BATCH = "with op.batch_alter_table('books') as batch: batch.add_column(sa.Column('pages', sa.Integer, nullable=False, default=0)); batch.alter_column('title', nullable=True)"
ALEMBIC_CASES = {
    "a default that only Python knows": ("books.pages may not be NULL", alembic_change(added("nullable=False, default=0"))),
    "a default in the database": (None, alembic_change(added("nullable=False, server_default='0'"))),
    "filled first": (None, alembic_change(added("nullable=True"), "op.execute('UPDATE books SET pages = 0')", REQUIRES)),
    "filled too late": ("books.pages may not be NULL", alembic_change(added("nullable=False"), "op.execute('UPDATE books SET pages = 0')")),
    "another column is filled": ("books.pages may not be NULL", alembic_change(added("nullable=True"), "op.execute('UPDATE books SET title = 0')", REQUIRES)),
    "filled in SQL that SQLite lacks": ("not-checked", alembic_change(added("nullable=True"), "op.execute('UPDATE books SET pages = title::int')", REQUIRES)),
    "an old column that may hold NULL": ("migration-on-nulls", TITLE_REQUIRED | revision("b", "a", "op.alter_column('books', 'title', nullable=False)")),
    "in a batch": ("books.pages may not be NULL", alembic_change("with op.batch_alter_table('books') as batch: batch.add_column(sa.Column('pages', sa.Integer, nullable=False, default=0))")),
    "in a batch that only SQLite copies": ("books.pages may not be NULL", alembic_change(COPYING_BATCH), {"migrations/env.py": ON_MYSQL["migrations/env.py"].replace("mysql", "postgresql")}),
    "that batch on SQLite": (None, alembic_change(COPYING_BATCH)),
    "MySQL fills it": (None, alembic_change(added("nullable=False")), ON_MYSQL),
    "a new table": (None, {MODELS: append("sa.Table('tags', Base.metadata, sa.Column('name', sa.String, nullable=False))\n"), **revision("b", "a", "op.create_table('tags', sa.Column('name', sa.String, nullable=False))")}),
}  # fmt: skip


@pytest.mark.parametrize("name", slow_except(ALEMBIC_CASES, "an old column that may hold NULL", "filled first"))
def test_an_alembic_migration_must_apply_to_rows(repo, name):
    words, head, *base = ALEMBIC_CASES[name]
    assert_says(findings(repo, "Alembic migrations", head, *base or [None], ALEMBIC), words)
