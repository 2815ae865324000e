"""Which tests a pending verifier allows to fail."""

import pytest
from projects import append, swap

from gatekeeper.rungs.context import Options, open_context

pytestmark = pytest.mark.usefixtures("plain_pytest")
TESTS, SETTINGS = "tests/test_n.py", "verifiers/goal/verifier.toml"
BASE = {
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "n.py": "A, B, C, D = 1, 1, 1, 1\n",
    TESTS: """
        import pytest

        import n

        def test_old():
            assert n.A == 1

        def test_edited():
            assert n.D == 1

        @pytest.mark.parametrize("name", ["B"])
        def test_partly_broken(name):
            assert getattr(n, name) == 1

        @pytest.mark.parametrize("want", [1])
        def test_partly_waiting(want):
            assert n.D == want
    """,
}


@pytest.fixture
def plain_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def allowed(repo, **options):
    with open_context(Options(repo.root, "main", use_cache=False, **options)) as context:
        return {test.partition("::")[2] for test in context.verifiers.pending_tests}


def test_only_what_does_not_pass_on_the_base_may_fail_and_only_while_pending(repo):
    repo.propose({SETTINGS: 'command = "python -m pytest -xq tests"\npending = true\n'}, project=BASE)
    repo.write({"n.py": "A, B, C, D = 0, 0, 0, 1\n"})
    for edit in (
        swap("n.D == 1", "n.D == 2"),
        swap('["B"]', '["B", "missing"]'),
        swap("[1]", "[1, 2]"),
        append("def test_goal():\n    assert n.E\ndef test_new_but_broken_here():\n    assert n.C == 1\n"),
    ):
        repo.write({TESTS: edit})
    assert allowed(repo) == {"test_goal", "test_partly_waiting"}
    assert allowed(repo, require=("goal",)) == set()
    assert allowed(repo.write({SETTINGS: swap("true", "false")})) == set()


@pytest.mark.slow
def test_the_failures_of_unittest_get_the_ids_of_pytest(repo):
    head = {
        SETTINGS: 'command = "python -m unittest discover tests"\npending = true\n',
        TESTS: "import unittest\nclass Goal(unittest.TestCase):\n    def test_it(self):\n        self.fail('no')\n",
    }
    assert allowed(repo.propose(head, project={})) == {"Goal::test_it"}
