import json

import pytest

from gatekeeper.runtime.site.gatekeeper_runtime.causes import of_notebook_cell
from gatekeeper.runtime.site.gatekeeper_runtime.selection import functions_of_shard
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of

TEST = "t.py::test_a[1]"


def run_of(*phases, more=()):
    reports = [["Reported", TEST, phase, {"outcome": outcome, "seconds": 1}] for phase, outcome in phases]
    records = [["Collected", TEST, [["t.py", "test_a"]], True], ["Started", TEST], *reports, *more]
    return Observations().read("\n".join(map(json.dumps, records)).encode())


@pytest.mark.parametrize(
    ("phases", "outcome"),
    [
        ([("setup", "passed"), ("call", "passed"), ("teardown", "passed")], "passed"),
        ([("setup", "passed"), ("call", "passed"), ("teardown", "failed")], "failed"),
        ([("setup", "skipped")], "skipped"),
        ([("call", "skipped"), ("call", "passed")], "passed"),  # a subtest skipped itself
        ([("call", "rerun"), ("call", "passed")], "passed"),
    ],
)
def test_one_result_from_a_tests_phases(phases, outcome):
    assert run_of(*phases, more=[["Ended", TEST]]).results[TEST].outcome == outcome


def test_a_test_that_never_ended_has_no_result():
    run = run_of(("call", "passed"))
    assert (run.running, run.unreported, run.finished) == ([TEST], [TEST], False)


def test_nonsense_in_the_log_is_dropped():
    assert Observations().read(
        b'{\n["Reported", 1]\n["Ended", "x"]\n["Line", "x", 1, 2]\n["Finished", ""]\n'
    ) == Observations(finished=True)


def test_a_run_survives_the_cache():
    more = [
        ["Ended", TEST],
        ["Line", TEST, "m.py", 3],
        ["Used", "", {TEST: ["m.py:f"]}, ["m.py"], []],
        ["Finished", ""],
    ]
    run = run_of(("call", "failed"), more=more)
    assert Observations.from_json(json.loads(json.dumps(run.to_json()))) == run


def test_a_notebooks_cells_stay_in_one_shard():
    functions = [function_of(test) for test in ("a.ipynb::Cell 0", "a.ipynb::Cell 1", "t.py::test_a[1]")]
    assert [functions_of_shard(functions, {}, index, 2) for index in (1, 2)] == [{"a.ipynb"}, {"t.py::test_a"}]


def cell_traceback(name, source):
    return f"\x1b[31m{name}\x1b[39m        Traceback (most recent call last)\n----> 1 {source}\n\n{name}: \n"


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (cell_traceback("AssertionError", "assert fetch(timeout=5) != ValueError"), "assertion"),
        (cell_traceback("Failed", "with pytest.raises(KeyError): pass"), "assertion"),
        ("Notebook cell execution failed\nCell 5: Cell outputs differ\n\nInput:\nprint(timeout)", "assertion"),
        (cell_traceback("Exception", "raise Exception('boom')"), "crash"),
        (cell_traceback("StopIteration", "assert next(iter([]))"), "crash"),
        (cell_traceback("AssertionError", "assert 0") + cell_traceback("KeyError", "{}[1]"), "crash"),
        ("Notebook cell execution failed\nCell 0: Timeout of 5 seconds exceeded executing cell", "crash"),
    ],
)
def test_why_a_notebooks_cell_failed(report, cause):
    assert of_notebook_cell(report) == cause
