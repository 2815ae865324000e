"""Real runs of Django and Alembic. test_migration_decisions.py tries what is concluded from them, with no process."""

import pytest
from migration_samples import ALEMBIC, DJANGO, MODELS, django_migration, revision
from projects import append, swap
from smoke_samples import assert_says, findings, said, slow_except

FIELD = {MODELS: lambda text: text + "    pages = models.IntegerField()\n"}
NEW_APP = {
    "loans/__init__.py": "",
    "loans/models.py": DJANGO[MODELS],
    "settings.py": swap("'library'", "'library', 'loans'"),
}
CONTESTS = {path.replace("loans", "contests"): text for path, text in NEW_APP.items()} | {
    "settings.py": swap("'library'", "'library', 'contests'")
}
TEST_APP = {
    "tests/app/__init__.py": "",
    "tests/app/models.py": DJANGO[MODELS],
    "settings.py": swap("'library'", "'library', 'tests.app'"),
}
NEEDS_VARIABLES = {
    "settings.py": append("import os\nKEY = os.environ['SHOP_KEY']\nPORT = int(os.getenv('SHOP_PORT'))\n")
}
REUSABLE = {"manage.py": None, "settings.py": None}
SHELF = {
    MODELS: append("class Shelf(models.Model):\n    pass\n"),
    "library/migrations/0002.py": django_migration(
        "0001",
        "migrations.CreateModel('Shelf', [('id', models.SmallAutoField("
        "auto_created=True, primary_key=True, serialize=False, verbose_name='ID'))])",
    ),
}


def scans_in(folder):
    field = "    scan = models.FilePathField(path=__file__.replace('models.py', 'scans'))\n"
    step = f"migrations.AddField('book', 'scan', models.FilePathField(path='/elsewhere/library/{folder}', default='a'), preserve_default=False)"
    return {MODELS: lambda text: text + field, "library/migrations/0002.py": django_migration("0001", step)}


DJANGO_CASES = {
    "an app with `test` in its name": ("the models of contests", CONTESTS),
    "an app for the tests": (None, TEST_APP),
    "a reusable app's kind of key": (None, SHELF, REUSABLE),
    "a site's kind of key": ("Alter field id on shelf", SHELF),
    "a path from another checkout": (None, scans_in("scans")),
    "another path": ("Alter field scan on book", scans_in("photos")),
    "a field": ("missing-migration: the models of library have changes that no migration makes: Add field pages to book", FIELD),
    "a reusable app": ("Add field pages", FIELD, {"manage.py": None, "settings.py": None}),
    "an app with no migrations yet": ("Create model Book", NEW_APP),
    "two heads": ("migration-heads", {"library/migrations/0003.py": django_migration("0001")}, {"library/migrations/0002.py": django_migration("0001")}),
    "a missing parent": ("broken-migration", {"library/migrations/0003.py": django_migration("0002")}),
    "settings that need variables": ("Add field pages", FIELD, NEEDS_VARIABLES),
    "settings that need a file": ("not-checked", FIELD, {"settings.py": append("open('/no/such.ini')\n")}),
    "migrated": (None, {**FIELD, "library/migrations/0002.py": django_migration("0001", "migrations.AddField('book', 'pages', models.IntegerField(default=0), preserve_default=False)")}),
    "unmigrated before": (None, {MODELS: append("LIMIT = 3\n")}, FIELD),
}  # fmt: skip


COLUMN = {MODELS: lambda text: text + "    tags = sa.Column(postgresql.JSONB)\n"}
REQUIRED = {MODELS: swap("sa.String", "sa.String, nullable=False")}
POSTGRES = {
    "migrations/env.py": "from alembic import context\nfrom library.models import Base\ncontext.configure(url='postgresql://', target_metadata=Base.metadata)\n",
    **revision("b", "a", "op.execute('CREATE EXTENSION vector')"),
}  # fmt: skip
ADDED = "op.add_column('books', sa.Column('tags', postgresql.JSONB, server_default=sa.text(\"'{}'::jsonb\")))"
FROM_A_VARIABLE = {
    "migrations/env.py": "import os\n"
    + POSTGRES["migrations/env.py"].replace("'postgresql://'", "os.environ['SHOP_DB']")
}
BROKEN_ENV = {"migrations/env.py": "from alembic import context\nimport library.models\nraise ValueError('no')\n"}


def only_on(dialect):
    return {**COLUMN, **revision("c", "a", f"op.get_bind().dialect.name == '{dialect}' and {ADDED}")}


ALEMBIC_CASES = {
    "an address from a variable": ("add column books.tags", COLUMN, FROM_A_VARIABLE),
    "an env.py that never ran": ("not-checked", COLUMN, BROKEN_ENV),
    "an env.py that no longer runs": ("new-requirement", BROKEN_ENV),
    "an env.py that imports what is not there": ("check-broken", {"migrations/env.py": swap("library.models", "library.tables")}),
    "a migration that ends the process": ("check-broken", revision("b", "a", "__import__('os')._exit(1)")),
    "the same on the base": ("not-checked", COLUMN, revision("b", "a", "__import__('os')._exit(1)")),
    "an old migration that does not load": ("not-checked", COLUMN, {"migrations/versions/z.py": "down_revision = 1 / 0\n"}),
    "a migration that needs a package": ("new-requirement", {"migrations/versions/z.py": "import no_such_package\n"}),
    "migrated on another database only": ("add column books.tags", only_on("mysql"), {"migrations/env.py": POSTGRES["migrations/env.py"]}),
    "migrated on its own database only": (None, only_on("postgresql"), {"migrations/env.py": POSTGRES["migrations/env.py"]}),
    "migrated on what may be its database": ("not-checked", only_on("postgresql"), FROM_A_VARIABLE),
    "a column": ("missing-migration: the models have changes that no migration makes: add column books.tags", COLUMN),
    "on PostgreSQL": ("add column books.tags", COLUMN, POSTGRES),
    "null": ("whether null is allowed in books.title", REQUIRED),
    "two heads": ("migration-heads: the migrations have 2 heads: b, c", revision("c", "a"), revision("b", "a")),
    "a missing parent": ("broken-migration", revision("c", "b")),
    "migrated for PostgreSQL": (None, {**COLUMN, **revision("c", "b", ADDED)}, POSTGRES),
    "migrated in SQL that SQLite lacks": ("not-checked", {**COLUMN, **revision("c", "b", "op.execute('ALTER TABLE books ADD COLUMN IF NOT EXISTS tags jsonb')")}, POSTGRES),
    "migrated in a table that is not there": ("add column books.tags", {**COLUMN, **revision("b", "a", ADDED.replace("books", "book"))}),
    "a table renamed": (None, {MODELS: swap('"books"', '"titles"'), **revision("b", "a", "op.rename_table('books', 'titles')")}),
    "a column after a rename": ("add column titles.tags", COLUMN, {MODELS: swap('"books"', '"titles"'), **revision("b", "a", "op.rename_table('books', 'titles')")}),
    "a column altered": (None, {**REQUIRED, **revision("b", "a", "op.execute('UPDATE books SET title = 1')", "op.alter_column('books', 'title', nullable=False)")}),
}  # fmt: skip


@pytest.mark.parametrize("name", slow_except(DJANGO_CASES, "a field", "two heads", "a missing parent", "migrated"))
def test_djangos_models_and_migrations_must_agree(repo, name):
    words, head, *base = DJANGO_CASES[name]
    assert_says(findings(repo, "Django migrations", head, *base or [None], DJANGO), words)


@pytest.mark.parametrize(
    "name",
    slow_except(
        ALEMBIC_CASES,
        "an address from a variable",
        "an env.py that imports what is not there",
        "migrated for PostgreSQL",
    ),
)
def test_alembics_models_and_migrations_must_agree(repo, name):
    words, head, *base = ALEMBIC_CASES[name]
    assert_says(findings(repo, "Alembic migrations", head, *base or [None], ALEMBIC), words)


@pytest.mark.slow
def test_two_heads_are_found_although_env_py_does_not_run(repo):
    found = findings(repo, "Alembic migrations", revision("c", "a"), BROKEN_ENV | revision("b", "a"), ALEMBIC)
    assert [each.rule for each in found] == ["smoke/migration-heads", "smoke/not-checked"]


@pytest.mark.slow
def test_alembic_is_run_from_a_package_if_its_settings_lead_from_there(repo):
    project = {f"backend/{path}": text for path, text in ALEMBIC.items()} | {"backend/__init__.py": ""}
    found = findings(repo, "Alembic migrations", {f"backend/{MODELS}": COLUMN[MODELS]}, None, project)
    assert_says(found, "add column books.tags")


def test_a_module_that_alembic_does_not_load_costs_nothing(repo):
    assert findings(repo, "Alembic migrations", {"library/views.py": "LIMIT = 3\n"}, None, ALEMBIC) is None


def test_the_database_that_the_settings_name_is_never_opened(repo, tmp_path):
    allowed = {"gatekeeper.toml": f"sandbox.writable = ['{tmp_path}']\ntests.enabled = false"}
    base = {"alembic.ini": swap("library.db", str(tmp_path / "real.db")), **allowed}
    assert repo.propose(COLUMN, base, ALEMBIC).rung("smoke").status == "fail"
    assert not (tmp_path / "real.db").exists()


@pytest.mark.parametrize("is_updated", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_module_that_django_urls_name_in_a_string_must_exist(repo, is_updated):
    site = {
        "settings.py": append("ROOT_URLCONF = 'urls'\n"),
        "urls.py": "from django.urls import include, path\nurlpatterns = [path('', include('library.urls'))]\n",
        "library/urls.py": "urlpatterns = []\n",
    }
    head = {"library/urls.py": None, "library/routes.py": site["library/urls.py"]}
    head |= {"urls.py": swap("library.urls", "library.routes")} if is_updated else {}
    lines = said(findings(repo, "imports", head, site, DJANGO))
    assert ["No module named 'library.urls'" in line for line in lines] == ([] if is_updated else [True])


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ({"library/views.py": "PAGE = 1\n"}, []),
        pytest.param({"library/views.py": "PAGE = 1 / 0\n"}, ["smoke/import"], marks=pytest.mark.slow),
        pytest.param(
            {"settings.py": append("os.environ['SHOP_OTHER']\n")}, ["smoke/new-requirement"], marks=pytest.mark.slow
        ),
    ],
)
def test_variables_that_the_bases_settings_need_too_hide_nothing(repo, head, expected):
    assert [each.rule for each in findings(repo, "imports", head, NEEDS_VARIABLES, DJANGO)] == expected
