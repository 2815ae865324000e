"""A file that only moved needs no experiment. Anything more than that is checked as usual."""

from projects import CAFE, SOURCE, TESTS, rules, swap

from gatekeeper.testing.executor import Executor

CONFTEST = "import pytest\n\n@pytest.fixture(autouse=True)\ndef till():\n    import cafe.bill\n"


def renamed(**edits):
    files = {"bistro/__init__.py": "", "bistro/bill.py": CAFE[SOURCE], "cafe/__init__.py": None, SOURCE: None}
    follow = {TESTS: swap("from cafe.", "from bistro."), "tests/conftest.py": swap("cafe.", "bistro.")}
    return files | follow | edits


def test_renaming_a_package_runs_only_the_suite_and_lists_the_base(repo, monkeypatch):
    experiments, run = [], Executor.run
    monkeypatch.setattr(Executor, "run", lambda self, it, *more: experiments.append(it.tests) or run(self, it, *more))
    settings = {"cafe/test.py": None, "bistro/test.py": "DEBUG = True\nCACHES = {}\nLOGGER = 'bistro'\n"}
    base = {"tests/conftest.py": CONFTEST, "cafe/test.py": "DEBUG = True\nCACHES = {}\nLOGGER = 'cafe'\n"}
    result = repo.propose(renamed(**settings), base).rung("integrity")
    assert (rules(result), set(experiments)) == ([], {None, ()})


def test_a_test_that_is_weakened_during_the_renaming_is_held(repo):
    weaker = CAFE[TESTS].replace("from cafe.", "from bistro.").replace("== 51", "> 0")
    assert repo.propose(renamed(**{TESTS: weaker}), {"tests/conftest.py": CONFTEST}).rung("integrity").status == "hold"
