"""A Django project's test database is migrated once for each tree, and never kept past a change that affects it."""

import pytest
from projects import append, swap

SEED = "blog/migrations/0002_seed.py"
PROJECT = {
    "gatekeeper.toml": "[lint]\nenabled = false\n[mypy]\nenabled = false\n",
    "manage.py": """
        import os
        from django.core.management import execute_from_command_line

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config")
        execute_from_command_line()
    """,
    "config.py": """
        SECRET_KEY, INSTALLED_APPS = "x", ["blog"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
    """,
    "blog/__init__.py": "",
    "blog/models.py": """
        from django.db import models

        class Entry(models.Model):
            pass

        def to_seed():
            return 2

        def published():
            return Entry.objects.count()
    """,
    "blog/migrations/__init__.py": "",
    SEED: """
        import os
        from django.db import migrations, models
        from blog.models import to_seed

        def seed(apps, editor):
            open(os.environ["MIGRATED"], "w").close()
            for _ in range(to_seed()):
                apps.get_model("blog", "Entry").objects.create()

        class Migration(migrations.Migration):
            operations = [migrations.CreateModel("Entry", [("id", models.AutoField(primary_key=True))])]
            operations += [migrations.RunPython(seed)]
    """,
    "blog/tests.py": """
        from django.test import TestCase
        from .models import published

        class Entries(TestCase):
            def test_seeded(self):
                self.assertEqual(published(), 2)
    """,
}


@pytest.mark.slow
def test_an_affected_run_migrates_only_after_an_edit_that_a_migration_uses(repo, tmp_path, monkeypatch, plugins):
    migrated = tmp_path / "migrated"
    monkeypatch.setenv("MIGRATED", str(migrated))
    repo.propose({}, PROJECT)

    def turn(edits, affected=True):
        migrated.unlink(missing_ok=True)
        return repo.write(edits).rung("tests", use_cache=True, affected=affected).status, migrated.exists()

    assert turn({}) == ("pass", True)
    assert turn({"blog/models.py": swap("objects.count()", "objects.all().count()")}) == ("pass", False)
    assert turn({"blog/tests.py": append("\n")}, affected=False) == ("pass", True)
    assert turn({"blog/models.py": swap("return 2", "return 3")})[0] == "fail"


@pytest.mark.slow
def test_a_view_is_proven_by_the_status_that_a_crash_gives(repo, plugins):
    urls = """
        from django.http import HttpResponse
        from django.urls import path

        def page(request):
            return HttpResponse()

        urlpatterns = [path("", page)]
    """
    tests = """
        from django.test import SimpleTestCase

        class Pages(SimpleTestCase):
            def test_status(self):
                self.assertEqual(self.client.get("/").status_code, 200)

            def test_nothing(self):
                self.assertIsNotNone(self.client.get("/"))
    """
    base = {name: PROJECT[name] for name in ("manage.py", "blog/__init__.py")}
    base |= {"config.py": "SECRET_KEY, ROOT_URLCONF = 'x', 'blog.urls'\n", "blog/urls.py": urls}
    result = repo.propose({"blog/tests.py": tests}, project=base).rung("proof")
    assert [note.split()[0] for note in result.notes] == ["blog/tests.py::Pages::test_status"]
