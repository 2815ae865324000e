import json

import pytest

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
