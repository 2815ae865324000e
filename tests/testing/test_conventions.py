"""Tests that exist always run, whichever runner they were written for."""

import shutil
import venv
from pathlib import Path

import pytest
from ci_cases import CI, steps
from projects import BUG, CAFE, SOURCE, TESTS, append, rules, swap
from variations import slow

from gatekeeper.engine.policy import open_ruled
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.context import Options
from gatekeeper.testing.ci_options import additions_of_ci, exclusions_of_ci, own_options_of_ci
from gatekeeper.testing.experiment import EVERY_LINE, Experiment

DJANGO = {
    "site/manage.py": """
        import os, sys

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config")
        from django.core.management import execute_from_command_line

        execute_from_command_line(sys.argv)
    """,
    "site/config.py": """
        import sys

        assert "test" in sys.argv
        SECRET_KEY, INSTALLED_APPS, ROOT_URLCONF, TEST_RUNNER = "x", ["blog"], "blog.urls", "blog.Runner"
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
    """,
    "site/blog/__init__.py": "",
    "site/blog/models.py": "from django.db import models\n\nclass Entry(models.Model):\n    pass\n",
    "site/blog/urls.py": """
        from django.http import HttpResponse
        from django.urls import path

        from .models import Entry

        def index(request):
            return HttpResponse(f"{Entry.objects.count()} entries")

        urlpatterns = [path("", index)]
    """,
    "site/blog/tests.py": """
        from django.test import TestCase, tag

        from .models import Entry

        class Index(TestCase):
            @tag("browser")
            def test_in_a_browser(self):
                self.fail()

            def test_none(self):
                self.assertContains(self.client.get("/"), "0 entries")
    """,
    "Makefile": "test:\n\tpython site/manage.py test --exclude-tag=browser\n",
}
ONE_MORE = '\n    def test_one(self):\n        Entry.objects.create()\n        self.assertContains(self.client.get("/"), "1 e")\n'
UNITTEST = {
    **{path: text for path, text in CAFE.items() if path != TESTS},
    "cafe/tests.py": """
        import unittest

        from cafe.bill import tip

        def test_value(total):
            return tip(total, 15)

        class TestMixin:
            def testTip(self):
                self.assertEqual(test_value(self.total), 51)

        class Tips(TestMixin, unittest.TestCase):
            total = 340
    """,
}


@pytest.mark.slow
def test_a_django_suite_runs_and_its_new_test_is_proven(repo, plugins):
    repo.propose(
        {"site/blog/tests.py": lambda text: text + ONE_MORE}, {"gatekeeper.toml": "[mypy]\nenabled = false"}, DJANGO
    )
    report = repo.check()
    assert (report.verdict, report.rung("proof").summary) == ("pass", "1 of 1 new test proven")
    assert report.rung("tests").notes == (
        "the project's own test runner, blog.Runner, was bypassed: the tests ran under pytest",
        "left out, as in the project's CI: -m 'not browser'",
        "hash seed 0",
    )
    assert rules(repo.write({"site/blog/urls.py": swap("count()", "count() + 1")}).rung("tests")) == ["tests/failed"]


@pytest.mark.slow
def test_a_django_test_reaches_the_same_lines_in_a_fork_and_in_a_new_process(repo, plugins):
    ends_the_forking = (
        "\n    def test_upload(self):\n        self.client.get('/')\n        tempfile.mkstemp(dir=MEDIA)\n"
    )
    tests = {
        "site/blog/tests.py": lambda text: f"import tempfile\nMEDIA = tempfile.mkdtemp()\n{text}{ends_the_forking}"
    }
    with open_ruled(Options(repo.propose(tests, project=DJANGO).root, "main", use_cache=False)) as context:
        experiment = Experiment(context.change.head, ["site/blog/tests.py::Index::test_upload"], record=EVERY_LINE)
        with context.executor.warm(experiment.tree, experiment.tests):
            forked, new = (context.executor.run(experiment) for _ in range(2))
    assert not forked.failures
    assert set(forked.reached()) == set(new.reached()) != set()


@pytest.mark.slow
def test_a_unittest_suite_runs_without_its_mixins_and_helpers(repo):
    assert repo.propose({}, project=UNITTEST).rung("tests").summary == "1 passed"
    assert rules(repo.write(BUG).rung("tests")) == ["tests/failed"]


def test_a_mock_or_a_proxy_at_the_top_of_a_test_file_does_not_stop_its_collection(repo):
    proxy = "class Proxy:\n    def __getattr__(self, name):\n        raise RuntimeError('outside a request')\n"
    test = f"from unittest.mock import call\n\n{proxy}\nrequest = Proxy()\n\ndef test_it():\n    assert call(1).args\n"
    result = repo.propose({"test_new.py": test}, project={"README.md": "A project with no settings for pytest.\n"})
    assert result.rung("tests").summary == "1 passed"


@pytest.mark.parametrize(
    ("option", "hint"), [("python_files = x_*.py", TESTS), ("addopts = -k absent", "deselect them all")]
)
def test_tests_that_exist_and_did_not_run_are_an_error(repo, option, hint):
    result = repo.propose({}, {"pytest.ini": f"[pytest]\n{option}\n"}).rung("tests")
    assert (result.status, hint in result.summary, "[tests] args" in result.summary) == ("error", True, True)


def test_a_test_file_that_is_never_collected_is_named(repo):
    old = {"tests/check_more.py": "def test_more():\n    assert 0\n"}
    result = repo.propose({"tests/check_more.py": swap("0", "1")}, old).rung("tests")
    assert [(found.rule, found.path) for found in result.findings] == [("tests/never-collected", "tests/check_more.py")]


@pytest.mark.slow
def test_a_failure_that_only_our_markers_cause_is_not_the_authors(repo):
    strict = "\ndef test_compiles():\n    assert set(tip.__code__.co_names) == {'ValueError'}\n"
    repo.propose({SOURCE: swap("total * rate", "rate * total")}, {TESTS: append(strict)})
    assert (repo.rung("tests").findings, repo.rung("proof").findings) == ((), ())


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (
            ["pip install pytest", "uv run pytest -v -m 'not e2e' --ignore=t/web.py"],
            ("-m", "not e2e", "--ignore", "t/web.py"),
        ),
        (["pytest -m 'not slow'", "pytest -m slow"], ()),
        (["pytest -m 'not slow'", "pytest"], ()),
        (["pytest tests -m 'not slow'", "pytest tests/ -m 'not db'"], ()),
        (["pytest -m 'not slow'", "pytest -m 'not slow and not db'"], ("-m", "not slow")),
        (["pytest -m 'not slow'", "pytest tests/unit", "pytest -m db"], ("-m", "not slow")),
        (["pytest --ignore tests/unit", "pytest ./tests/unit/"], ()),
        (["pytest --ignore tests/unit", "pytest -m db --ignore=tests/unit/"], ("--ignore", "tests/unit")),
        (["python -m pytest"], ()),
    ],
)
def test_what_ci_leaves_out(commands, expected):
    files = {
        CI: steps(*commands)[CI].encode(),
        "Makefile": b"quick:\n\tpytest -m 'not db'\n",
        "tests/unit/test_a.py": b"",
    }
    assert exclusions_of_ci(Tree(None, {}).overlay(files)) == expected


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["pytest --doctest-modules --doctest-glob '*.md'"], ("--doctest-modules", "--doctest-glob=*.md")),
        (["pytest --cov cafe", "pytest --doctest-modules cafe/"], ("--doctest-modules", "tests", "cafe")),
        (["pytest tests"], ()),
    ],
)
def test_what_ci_adds(commands, expected):
    files = {CI: steps(*commands)[CI].encode(), "tests/test_a.py": b"", "cafe/a.py": b""}
    assert additions_of_ci(Tree(None, {}).overlay(files)) == expected


OWN_OPTIONS = """
def pytest_addoption(parser):
    parser.addoption("--runslow", action="store_true")
    parser.addoption("--backend", default="memory")
"""
SLOW_TEST = """
import pytest
from cafe.sums import mul

def test_mul(request):
    if not request.config.getoption("--runslow"):
        pytest.skip("slow")
    assert mul(2, 3) == 6
"""


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["pytest --runslow tests --backend disk -x"], ("--runslow", "--backend=disk")),
        (["pytest --runslow --backend=$BACKEND"], ("--runslow",)),
        (["pytest --runslow --backend=disk", "pytest --runslow --backend=memory"], ("--runslow",)),
        (["pytest", "pytest --runslow"], ()),
    ],
)
def test_which_of_the_projects_own_options_are_passed(commands, expected):
    files = {CI: steps(*commands)[CI].encode(), "tests/conftest.py": OWN_OPTIONS.encode()}
    assert own_options_of_ci(Tree(None, {}).overlay(files)) == expected


def test_a_test_that_an_option_in_ci_switches_on_is_run(repo):
    old = {"cafe/sums.py": "def mul(a, b):\n    return a * b\n", "tests/test_sums.py": SLOW_TEST}
    old |= {"tests/conftest.py": OWN_OPTIONS, **steps("pytest --runslow")}
    assert rules(repo.propose({"cafe/sums.py": swap("a * b", "a + b")}, old).rung("tests")) == ["tests/failed"]


LOADS_DOCTESTS = "import doctest\nfrom cafe import sums\n\ndef load_tests(loader, tests, pattern):\n    tests.addTests(doctest.DocTestSuite(sums))\n    return tests\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "how",
    [steps("pytest --doctest-modules"), slow({"tests/test_docs.py": LOADS_DOCTESTS})],
    ids=["in CI", "load_tests"],
)
def test_doctests_run_if_the_project_runs_them(repo, how):
    sums = 'def mul(a, b):\n    """\n    >>> mul(2, 3)\n    6\n    """\n    return a * b\n'
    repo.propose({"cafe/sums.py": swap("a * b", "b * a")}, {"cafe/sums.py": sums, **how})
    assert (repo.rung("tests").summary, repo.rung("integrity").findings) == ("5 passed", ())
    assert rules(repo.write({"cafe/sums.py": swap("b * a", "b + a")}).rung("tests")) == ["tests/failed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "packages", [("pytest", "_pytest"), slow(("iniconfig",))], ids=["pytest", "a library that it needs"]
)
def test_a_project_that_is_part_of_its_own_test_runner_is_run_from_the_copy(repo, tmp_path, packages):
    ours = Path(pytest.__file__).parent.parent
    venv.EnvBuilder(symlinks=True).create(tmp_path / "env")
    installed = next((tmp_path / "env").glob("lib/*/site-packages"))
    (installed / "editable.pth").write_text(str(repo.root / "src"))
    for name in ("pytest", "_pytest", "py.py", "pluggy", "iniconfig", "packaging", "pygments"):
        if name in packages:
            shutil.copytree(ours / name, repo.root / "src" / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            (installed / name).symlink_to(ours / name)
        for metadata in ours.glob(f"{name}-*.dist-info"):
            (installed / metadata.name).symlink_to(metadata)
    module = f"src/{packages[0]}/__init__.py"
    test = f"import {packages[0]}\n\ndef test_answer():\n    assert {packages[0]}.ANSWER == 1\n"
    base = {module: append("ANSWER = 1\n"), "tests/test_it.py": test, "pytest.ini": "[pytest]\ntestpaths = tests\n"}
    repo.propose({module: swap("ANSWER = 1", "ANSWER = 2")}, base, project={})
    assert rules(repo.rung("tests", python=str(tmp_path / "env"))) == ["tests/failed"]
