"""What is concluded from the answers of Alembic and Django on both sides. The answers are built by hand."""

from dataclasses import replace

import pytest
from smoke_samples import change_in_memory, said

from gatekeeper.rungs.smoke import alembic, django
from gatekeeper.rungs.smoke.alembic import Difference
from gatekeeper.rungs.smoke.subject import CannotCheck

MODELS = "shop/models.py"
NEW_MIGRATION = "migrations/versions/b.py"
CHANGE = change_in_memory(
    {
        MODELS: "class Book(Base):\n    __tablename__ = 'books'\n    tags = Column(JSON)\n",
        NEW_MIGRATION: "down_revision = 'a'\nop.alter_column('books', 'title', type_=Text)\n",
    },
    {"migrations/env.py": "from alembic import context\n"},
)
CLEAN = alembic.Answer(heads=("a",))
NO_MIGRATIONS = alembic.Answer()
TAGS = Difference("add_column", "books", "tags")
TITLE = Difference("modify_type", "books", "title")
LOANS = Difference("add_table", "loans")
ENV_FAILS = replace(CLEAN, env_error="Traceback\nValueError: no")
NO_ORDER = alembic.Answer(order_error="KeyError: 'x'")


def differing(*differences, **more):
    return replace(CLEAN, differences=differences, **more)


# The base's answer, the head's, and the start of each finding.
ALEMBIC = {
    "a column": (CLEAN, differing(TAGS), ["missing-migration: the models have changes that no migration makes: add column books.tags"]),
    "the first migrations": (NO_MIGRATIONS, differing(TAGS), ["missing-migration"]),
    "unmigrated before": (differing(TAGS), differing(TAGS), []),
    "a column of a table that was never migrated": (differing(LOANS), differing(LOANS, Difference("add_index", "loans", "day")), []),
    "named in a step that SQLite skipped": (CLEAN, differing(TAGS, skipped=("ADD COLUMN tags",)), ["not-checked"]),
    "named in a step that the base skipped too": (replace(CLEAN, skipped=("tags",)), differing(TAGS, skipped=("tags",)), ["missing-migration"]),
    "a type that the new migration names": (CLEAN, differing(TITLE), ["not-checked"]),
    "the same where the project uses SQLite": (CLEAN, differing(TITLE, project_uses_sqlite=True), ["missing-migration"]),
    "two heads": (CLEAN, replace(CLEAN, heads=("b", "c")), ["migration-heads: the migrations have 2 heads: b, c"]),
    "two heads before": (replace(CLEAN, heads=("a", "c")), replace(CLEAN, heads=("b", "c")), []),
    "a missing parent": (CLEAN, NO_ORDER, ["broken-migration"]),
    "a missing parent before": (NO_ORDER, NO_ORDER, ["not-checked"]),
    "an env.py that never ran": (ENV_FAILS, ENV_FAILS, ["not-checked"]),
    "an env.py that needs something new": (CLEAN, ENV_FAILS, ["new-requirement: migrations/env.py no longer runs: ValueError: no"]),
    "an env.py with a mistake": (CLEAN, replace(ENV_FAILS, env_error_is_a_mistake=True), ["check-broken"]),
    "an env.py that was mended": (ENV_FAILS, differing(TAGS), ["not-checked: could not check which differences"]),
    "two heads, and no env.py": (ENV_FAILS, replace(ENV_FAILS, heads=("b", "c")), ["migration-heads", "not-checked"]),
}  # fmt: skip


def assert_start_with(lines, starts):
    assert len(lines) == len(starts), lines
    assert all(map(str.startswith, lines, starts)), lines


@pytest.mark.parametrize("name", ALEMBIC)
def test_only_what_is_new_in_alembics_answer_is_reported(name):
    before, after, expected = ALEMBIC[name]
    assert_start_with(said(alembic.Comparison(CHANGE, "migrations", before, after).findings()), expected)


def test_a_missing_migration_is_reported_at_its_model():
    [found] = alembic.Comparison(CHANGE, "migrations", CLEAN, differing(TAGS)).findings()
    assert (found.path, found.line) == (MODELS, 3)


def test_a_new_table_stands_for_its_parts():
    after = differing(LOANS, Difference("add_index", "loans", "day"))
    [found] = alembic.Comparison(CHANGE, "migrations", CLEAN, after).findings()
    assert found.message.endswith(": add table loans")


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        (TITLE, "change the type of books.title"),
        (Difference("modify_nullable", "books", "title"), "change whether null is allowed in books.title"),
        (Difference("remove_fk", "loans", "book, day"), "remove foreign key on loans (book, day)"),
    ],
)
def test_a_difference_is_put_in_words(difference, words):
    assert str(difference) == words


def steps(path=MODELS, app_has_migrations=True):
    return django.Answer(steps=(django.Step("shop", "Add field tags to book", path, app_has_migrations),))


NOTHING = django.Answer()
TWO_HEADS = django.Answer(conflicts=(django.Conflict("shop", ("0002", "0003")),))
ERROR = django.Answer(error="NodeNotFoundError: 0002")
DJANGO = {
    "a field": (NOTHING, steps(), ["missing-migration: the models of shop have changes that no migration makes: Add field tags"]),
    "unmigrated before": (steps(), steps(), []),
    "an app with no migrations yet": (NOTHING, steps(app_has_migrations=False), ["missing-migration"]),
    "an app for the tests": (NOTHING, steps("tests/app/models.py", app_has_migrations=False), []),
    "a base that could not be compared": (TWO_HEADS, steps(), []),
    "two heads": (NOTHING, TWO_HEADS, ["migration-heads: the app shop has more than one latest migration: 0002, 0003"]),
    "two heads before": (TWO_HEADS, TWO_HEADS, []),
    "a missing parent": (NOTHING, ERROR, ["broken-migration"]),
}  # fmt: skip


@pytest.mark.parametrize("name", DJANGO)
def test_only_what_is_new_in_djangos_answer_is_reported(name):
    before, after, expected = DJANGO[name]
    assert_start_with(said(django.findings(CHANGE, before, after)), expected)


def test_migrations_that_load_on_neither_side_cannot_be_checked():
    with pytest.raises(CannotCheck, match="on the base either"):
        list(django.findings(CHANGE, ERROR, ERROR))
