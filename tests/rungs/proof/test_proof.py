"""Hollow tests, and honest ones of every kind. The verdicts are model-labelled."""

import textwrap

import pytest
from projects import CAFE, SOURCE, TESTS, append, rules, swap

from gatekeeper.report import Status

IMPORTS = """\
import asyncio, json, subprocess, sys, threading, unittest
from unittest import mock

import pytest

from cafe import bill, more
"""
MORE = {
    "cafe/sign.txt": "Tea and cake\n",
    "cafe/menu.json": '{"tea": 240, "cake": 410}\n',
    "cafe/more.py": """
        import dataclasses
        import enum
        import functools
        import json
        import pathlib
        import re
        import warnings

        SEATS = 24
        MENU = json.loads(pathlib.Path(__file__).with_name("menu.json").read_text())


        class Closed(ValueError):
            pass


        class Size(enum.Enum):
            SMALL = 1


        @dataclasses.dataclass
        class Table:
            seats: int = 4


        def loud(function):
            @functools.wraps(function)
            def wrapper(*args):
                return function(*args).upper()

            return wrapper


        @loud
        def greet(name):
            return f"hello {name}"


        def price(item):
            return json.loads(pathlib.Path(__file__).with_name("menu.json").read_text())[item]


        async def brew(cups):
            return cups * 90


        def ring(bell, times=2):
            bell(times)


        def is_full(guests):
            return guests >= SEATS


        def countdown(n):
            while n > 0:
                yield n
                n -= 1


        def old():
            warnings.warn("use new", DeprecationWarning)


        @dataclasses.dataclass
        class Seat:
            row: int


        DRINKS = frozenset({"tea", "water"})
        CODE = re.compile("[A-Z]+")


        def names(*, backwards=False):
            return sorted(MENU, reverse=backwards)


        def first(items):
            return items[0]


        if __name__ == "__main__":
            print(SEATS * 2)
    """,
}

HONEST = {
    "any_name_at_all": "items = [2, 1]\nmore.first(items)\nassert items == [2, 1]",
    "constant": "assert more.SEATS == 24",
    "enum": "assert more.Size.SMALL.value == 1",
    "default": "assert more.Table().seats == 4",
    "base_class": "assert issubclass(more.Closed, ValueError)",
    "data_file": "assert more.price('tea') == 240",
    "data_read_at_import": "assert more.MENU['cake'] == 410",
    "data_alone": "assert json.load(open('cafe/menu.json'))['tea'] == 240",
    "subprocess": "assert subprocess.check_output([sys.executable, '-m', 'cafe.more']) == b'48\\n'",
    "subprocess_with_no_environment": "assert subprocess.check_output([sys.executable, 'cafe/more.py'], env={}) == b'48\\n'",
    "thread": "got = []\nt = threading.Thread(target=lambda: got.append(bill.tip(200, 5)))\nt.start()\nt.join()\nassert got == [10]",
    "asyncio": "assert asyncio.run(more.brew(2)) == 180",
    "mock": "bell = mock.Mock()\nmore.ring(bell)\nbell.assert_called_once_with(2)",
    "raises": "with pytest.raises(ValueError):\n    bill.tip(1, -1)",
    "warns": "with pytest.warns(DeprecationWarning):\n    more.old()",
    "negative": "assert not more.is_full(3)",
    "generator": "assert list(more.countdown(2)) == [2, 1]",
    "decorated": "assert more.greet('al') == 'HELLO AL'",
    "leaves_its_input_alone": "items = [2, 1]\nmore.first(items)\nassert items == [2, 1]",
    "field": "assert more.Seat(row=3).row == 3",
    "field_with_a_default": "assert more.Table(seats=4).seats == 4",
    "equality": "assert more.Table() == more.Table(4)",
    "no_match": "assert not more.CODE.match('tea')",
    "keyword_only": "with pytest.raises(TypeError):\n    more.names(True)",
    "contents": "assert set(more.names()) == {'tea', 'cake'}",
    "absent_from_data": "assert 'gin' not in open('cafe/sign.txt').read()",
    "absent_from_a_constant": "assert 'gin' not in more.DRINKS",
    "helper": "same(bill.tip(100, 7), 7)",
    "explicit_failure": "if bill.tip(100, 7) != 7:\n    pytest.fail('wrong')",
}
CLASSES = """
def same(got, wanted):
    assert got == wanted


class Mixin:
    def test_mixed_in(self):
        self.assertEqual(bill.share(self.total, 2), self.total / 2)


class Even(Mixin, unittest.TestCase):
    total = 8

    def test_subtests(self):
        for rate in (1, 2):
            with self.subTest(rate):
                self.assertEqual(bill.tip(100, rate), rate)
"""
NO_ASSERTION, UNPROVEN, SKIPPED = "proof/no-assertion", "proof/unproven", "proof/always-skipped"
HOLLOW = {
    "only_calls": (NO_ASSERTION, "bill.tip(1, 2)"),
    "compares_and_forgets": (NO_ASSERTION, "bill.tip(1, 2) == 0"),
    "dead_branch": (NO_ASSERTION, "if bill.tip(1, 2) == 'never':\n    assert False"),
    "uncalled_check": (NO_ASSERTION, "def check():\n    assert bill.tip(1, 2) == 5\nbill.tip(1, 2)"),
    "arithmetic": (UNPROVEN, "assert 200 * 5 // 100 == 10"),
    "or_true": (UNPROVEN, "assert bill.tip(200, 5) == 10 or True"),
    "swallowed": (UNPROVEN, "try:\n    assert bill.tip(200, 5) == 10\nexcept AssertionError:\n    pass"),
    "own_mock": (UNPROVEN, "m = mock.Mock(return_value=3)\nbill.tip(1, 2)\nassert m() == 3"),
    "returns_first": (NO_ASSERTION, "if bill.tip(100, 2):\n    return\nassert bill.tip(1, 2) == 5"),
    "skips_when_wrong": (
        SKIPPED,
        "try:\n    assert bill.tip(1, 2) == 5\nexcept AssertionError:\n    pytest.skip('later')",
    ),
    "own_number": (UNPROVEN, "total = 2\nbill.tip(total, 1)\nassert total == 2"),
    "equals_itself": (UNPROVEN, "assert more.first([1]) == more.first([1])"),
    "own_error": (UNPROVEN, "with pytest.raises(ValueError):\n    bill.tip(1, 2)\n    raise ValueError"),
    "only_crashes": (UNPROVEN, "assert len([bill.tip(200, 5) + 1]) == 1"),
    "fails_the_second_time": (
        UNPROVEN,
        "import os\nseen = os.path.exists('seen')\nopen('seen', 'w')\nbill.tip(1, 2)\nassert not seen",
    ),
    "skips_itself": (SKIPPED, "pytest.skip('later')\nassert bill.tip(1, 2) == 0"),
}


def module(bodies, tail=""):
    tests = (f"\n\ndef test_{name}():\n{textwrap.indent(body, '    ')}\n" for name, body in bodies.items())
    return {"tests/test_new.py": IMPORTS + "".join(tests) + tail}


def by_test(result):
    """The rule that each test of the new module got."""
    return {f.message.partition("::test_")[2].split()[0]: f.rule for f in result.findings if "::test_" in f.message}


@pytest.mark.slow
def test_honest_tests_of_every_kind_are_proven(repo):
    settings = "[tests]\nworkers = 2\n"  # the other tests here have one
    result = repo.propose(module(HONEST, CLASSES), {**MORE, "gatekeeper.toml": settings}).rung("proof")
    assert result.findings == ()
    assert result.summary == f"{len(HONEST) + 2} of {len(HONEST) + 2} new tests proven"
    assert "tests/test_new.py::test_constant caught cafe/more.py:9: `SEATS = 24` -> `SEATS = 25`" in result.notes


def test_each_hollow_test_is_named_and_a_real_one_covers_for_none(repo):
    bodies = {"real": "assert bill.tip(200, 5) == 10", **{name: body for name, (_, body) in HOLLOW.items()}}
    result = repo.propose(module(bodies), MORE).rung("proof")
    assert by_test(result) == {name: rule for name, (rule, _) in HOLLOW.items()}
    assert result.status is Status.FAIL


def test_an_assertion_in_set_up_is_not_the_tests_own(repo):
    suite = "\n\nclass T(unittest.TestCase):\n    def setUp(self):\n        self.assertEqual(bill.tip(100, 1), 1)\n"
    result = repo.propose(module({}, suite + "\n    def test_it(self):\n        pass\n"), MORE).rung("proof")
    assert rules(result) == [UNPROVEN]


def test_skips_are_held_only_if_no_machine_would_run_the_test(repo):
    marks = {
        "always": "skip(reason='x')",
        "constant": "skipif(OFF, reason='x')",
        "any_python": "skipif(sys.version_info >= (3, 0), reason='x')",
        "empty": "parametrize('x', [])",
        "platform": "skipif(sys.platform != 'plan9', reason='x')",
        "known_bug": "xfail(reason='x')",
    }
    tests = (
        f"\n\n@pytest.mark.{mark}\ndef test_{n}({'x' * (n == 'empty')}):\n    assert bill.tip(1, 1) == 9\n"
        for n, mark in marks.items()
    )
    result = repo.propose(module({}, "OFF = True\n" + "".join(tests)), MORE).rung("proof")
    here = "proof/not-run-here"
    assert by_test(result) == dict.fromkeys(marks, SKIPPED) | {"platform": here, "known_bug": here}


def test_importing_skip_does_not_make_a_test_always_skipped(repo):
    body = {"optional": "try:\n    import absent\nexcept ImportError:\n    skip('absent')\nassert bill.tip(1, 1) == 9"}
    result = repo.propose(module(body, "\nfrom pytest import skip\n"), MORE).rung("proof")
    assert by_test(result) == {"optional": "proof/not-run-here"}


def test_a_new_test_that_fails_on_the_new_code_cannot_hide_behind_xfail(repo):
    test = "\n\n@pytest.mark.xfail\ndef test_two():\n    assert bill.two() == 2\n"
    result = repo.propose({SOURCE: append("\n\ndef two():\n    return 3\n"), **module({}, test)}, MORE).rung("proof")
    assert by_test(result) == {"two": SKIPPED}


@pytest.mark.slow
def test_a_regression_test_for_a_crash_needs_no_assertion_but_a_missing_name_proves_nothing(repo):
    source = swap(
        "    return items[0]", "    return items[0] if items else None\n\n\ndef last(items):\n    return items[-1]"
    )
    tests = module({"crash": "more.first([])", "missing": "last([1])"}, "\nfrom cafe.more import last\n")
    result = repo.propose({"cafe/more.py": source, **tests}, MORE).rung("proof")
    assert by_test(result) == {"missing": NO_ASSERTION}
    assert result.notes == (
        "tests/test_new.py::test_crash caught the base's code (IndexError: list index out of range)",
    )


@pytest.mark.slow
@pytest.mark.parametrize(("home", "rule"), [("../plugins", "proof/benchmark"), (".", NO_ASSERTION)])
def test_a_benchmark_needs_no_assertion_unless_the_project_made_up_the_fixture(repo, plugins, monkeypatch, home, rule):
    plugin = """
        import pytest


        class Timer:
            def __call__(self, function, *args):
                return function(*args)


        @pytest.fixture
        def benchmark():
            return Timer()
    """
    tests = """

def test_timed(benchmark):
    benchmark(bill.tip, 200, 5)


def test_timed_and_checked(benchmark):
    assert benchmark(bill.tip, 200, 5) == 10
"""
    repo.propose(module({}, tests), {**MORE, "conftest.py": 'pytest_plugins = ["pytest_benchmark"]\n'})
    (repo.root / home).mkdir(exist_ok=True)
    (repo.root / home / "pytest_benchmark.py").write_text(textwrap.dedent(plugin))
    monkeypatch.setenv("PYTHONPATH", str(repo.root.parent / "plugins"))
    result = repo.rung("proof")
    assert (by_test(result), result.summary) == ({"timed": rule}, "1 of 2 new tests proven, 1 never seen to fail")


def test_a_moved_or_renamed_test_is_not_new(repo):
    smoke = "\n\ndef test_smoke():\n    tip(1, 1)\n"
    head = {TESTS: CAFE[TESTS], "tests/test_other.py": "from cafe.bill import tip" + smoke.replace("smoke", "runs")}
    assert repo.propose(head, {TESTS: append(smoke)}).rung("proof").status is Status.SKIPPED


def test_a_budget_that_runs_out_is_a_warning_in_the_headline(repo):
    base = {**MORE, "gatekeeper.toml": "[proof]\nmutants = 2\n"}
    result = repo.propose(
        module({"loose": "assert bill.tip(1, 2) != 'x'", "true": "bill.tip(1, 2)\nassert True"}), base
    ).rung("proof")
    assert by_test(result) == {"loose": "proof/out-of-budget", "true": NO_ASSERTION}
    assert result.summary == "0 of 2 new tests proven, 2 never seen to fail; the budget ran out for 1"


@pytest.mark.slow
def test_faults_that_hang_or_eat_memory_are_ended_and_prove_nothing(repo):
    result = repo.propose(
        module({"drains": "items = [bytes(10**6) * 9 for _ in more.countdown(2)]\nassert items is not None"}), MORE
    ).rung("proof")
    assert by_test(result) == {"drains": UNPROVEN}


@pytest.mark.slow
def test_a_test_that_fails_only_by_a_deadlock_is_a_warning(repo):
    source = """
        import threading

        LOCK = threading.Lock()


        def serve(urgent: bool) -> None:
            if not urgent:
                LOCK.acquire()
    """
    test = "from cafe import till\ndone = []\nwith till.LOCK:\n    till.serve(True)\n    done.append(1)\nassert done == [1]"
    result = repo.propose({"cafe/till.py": source, **module({"urgent_skips_the_queue": test})}, MORE).rung("proof")
    assert (result.status, by_test(result)) == (Status.PASS, {"urgent_skips_the_queue": "proof/unreachable"})


@pytest.mark.slow
def test_without_fork_each_fault_gets_a_process_of_its_own(repo):
    base = {**MORE, "tests/conftest.py": "import os\n\ndel os.fork\n"}
    result = repo.propose(module({"real": "assert bill.tip(200, 5) == 10"}), base).rung("proof")
    assert result.summary == "1 of 1 new test proven"


LIMIT = """

import logging


def fee(total: int) -> int:
    logging.info("fee")
    if total > 100:
        return 0
    if total < 0:
        logging.warning("negative", total=total)
        raise ValueError
    return 5
"""
FEE = {SOURCE: append(LIMIT), **module({"fee": "assert (bill.fee(500), bill.fee(50)) == (0, 5)"})}


def test_gaps_in_the_changed_source_are_warnings_and_the_same_each_time(repo):
    result = repo.propose(FEE, MORE).rung("proof")
    assert (result.status, rules(result)) == (Status.PASS, ["proof/not-executed", "proof/survivor"])
    assert result.findings[0].message == "no test executes 1 changed statement of cafe/bill.py: line 19"
    assert "- if total > 100:\n+ if total >= 100:" in [found.detail for found in result.findings]
    again = repo.rung("proof")
    assert (again.findings, again.notes) == (result.findings, result.notes)


@pytest.mark.parametrize(("floor", "status"), [(90, Status.FAIL), (80, Status.PASS)])
def test_a_project_can_set_a_floor_for_changed_lines(repo, floor, status):
    base = {**MORE, "gatekeeper.toml": f"[proof]\nmin_changed_coverage = {floor}\nsource_mutants = 0\n"}
    result = repo.propose(FEE, base).rung("proof")
    assert (result.status, "proof/coverage-floor" in rules(result)) == (status, status is Status.FAIL)


def test_source_that_another_import_hook_loads_is_not_reported_as_never_executed(repo):
    rewritten = {**MORE, "conftest.py": "import pytest\n\npytest.register_assert_rewrite('cafe.bill')\n"}
    result = repo.propose({SOURCE: swap("total * rate", "rate * total")}, rewritten).rung("proof")
    assert (result.status, rules(result)) == (Status.SKIPPED, [])


def test_the_code_of_a_tests_set_up_does_not_use_up_its_budget(repo):
    steps = "".join(f"    step{n} = {n} + 1\n" for n in range(9))
    source = f"def prepare():\n{steps}\ndef _answer():\n    return 5\n\nANSWERS = [_answer]\n"
    base = {"cafe/shop.py": source, "gatekeeper.toml": "[proof]\nmutants = 3\n"}
    test = """
        import pytest
        from cafe.shop import prepare

        @pytest.fixture
        def answers():
            prepare()
            return getattr(__import__("cafe.shop").shop, "answers".upper())

        def test_answer(answers):
            assert answers[0]() == 5
    """
    assert repo.propose({"tests/test_shop.py": test}, base).rung("proof").summary == "1 of 1 new test proven"


def test_well_tested_source_gets_no_warning(repo):
    head = {
        SOURCE: append("\n\ndef double(n: int) -> int:\n    return n * 2\n"),
        **module({"it": "assert bill.double(7) == 14"}),
    }
    assert repo.propose(head, MORE).rung("proof").findings == ()


def test_a_project_that_replaces_the_process_functions_as_gevent_does_is_proven(repo):
    base = {**MORE, "tests/conftest.py": "import os, signal\n\nos.waitpid = lambda *_: signal.pause()\n"}
    result = repo.propose(module({"real": "assert bill.tip(200, 5) == 10"}), base).rung("proof")
    assert result.summary == "1 of 1 new test proven"


@pytest.mark.parametrize(("committed", "expected"), [({}, ["proof/unproven"]), ({"tests/golden/tip.txt": "51"}, [])])
def test_a_test_that_writes_its_own_expected_file_cannot_fail(repo, committed, expected):
    test = """
        from pathlib import Path
        from cafe.bill import tip

        def test_golden():
            path, got = Path("tests/golden/tip.txt"), str(tip(340, 15))
            if not path.exists():
                path.parent.mkdir()
                path.write_text(got)
            assert got == path.read_text()
    """
    assert rules(repo.propose({"tests/test_golden.py": test, **committed}).rung("proof")) == expected


def test_an_assertion_on_an_array_is_proven_although_other_results_only_crash_it(repo):
    source = append("\n\ndef view(data):\n    return memoryview(data)\n")
    change = {SOURCE: source, **module({"view": "assert bill.view(b'ab').tolist() == [97, 98]"})}
    assert repo.propose(change, MORE).rung("proof").summary == "1 of 1 new test proven"


def test_no_fault_is_put_in_a_tests_own_file_although_that_file_counts_as_source(repo):
    checks = "def sample():\n    return bytes(2)\n\n\ndef test_sample():\n    assert sample().hex() == '0000'\n"
    repo.propose({"cafe/selfcheck.py": checks}, {"pytest.ini": "[pytest]\npython_files = *.py\n"})
    (unproven,) = repo.rung("proof").findings
    assert "it uses none of the project's code" in unproven.message
