"""A suite in parts gives the verdict of the whole."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import BUG, SOURCE, TESTS, append, swap
from variations import slow_except

from gatekeeper.engine import gate, shards
from gatekeeper.engine.policy import Policy, open_ruled
from gatekeeper.errors import GateError
from gatekeeper.report import Shard, storage
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.runtime.site.gatekeeper_runtime.selection import functions_of_shard

BASE = {
    "gatekeeper.toml": "[mypy]\nenabled = false\n[lint]\nenabled = false\n",
    "pyproject.toml": append('\n[tool.pytest.ini_options]\naddopts = "--cov=cafe --cov-branch --cov-fail-under=100"\n'),
}
CHANGES = {
    "pass": {
        SOURCE: lambda text: text.replace("total * rate", "rate * total").replace("total + guests", "guests + total")
    },
    "fail": BUG,
    "floor": {SOURCE: append("\n\ndef more() -> int:\n    return 1\n")},
    "lost": {TESTS: swap(", (91, 3, 31)", "")},
    "hollow": {
        TESTS: append("\n\ndef test_a():\n    tip(1, 1)\n\n\ndef test_b():\n    assert tip(1, 1) == tip(1, 1)\n")
    },
}


def examine(repo, shard=None):
    with open_ruled(Options(repo.root, "main", use_cache=False, shard=shard)) as context:
        return storage.loads(storage.dumps(gate.examine(context, Policy.of(context.change))))


def merge(repo, reports):
    with open_context(Options(repo.root, "main", use_cache=False)) as context:
        return shards.merge(reports, context)


def gist(report):
    return [(rung.name, rung.status, sorted((f.rule, f.path, f.line) for f in rung.findings)) for rung in report.rungs]


@pytest.mark.parametrize("name", slow_except(["floor"], among=CHANGES))
def test_the_merged_report_equals_the_unsharded_one(repo, plugins, name):
    repo.propose(CHANGES[name], BASE)
    whole = examine(repo)
    assert gist(merge(repo, [examine(repo, Shard(index, 2)) for index in (2, 1)])) == gist(whole)
    assert (whole.verdict == "pass") == (name == "pass")


def test_a_missing_repeated_or_mismatched_shard_is_an_error(repo, plugins):
    one, two = (examine(repo.propose({}, BASE) if index == 1 else repo, Shard(index, 2)) for index in (1, 2))
    tests = two.rung("tests")
    other_suite = two.with_rung(replace(tests, facts={**tests.facts, "suite": "other"}))
    for reports, says in (
        ([one], "2/2 is missing"),
        ([one, one, two], "1/2 is repeated"),
        ([one, replace(two, head="0" * 40)], "different commits"),
        ([one, replace(two, shard=Shard(2, 3))], "count 2 and 3"),
        ([one, replace(two, shard=None)], "do not belong together"),
        ([one, other_suite], "collected different tests"),
        ([one, two.with_rung(replace(tests, facts={}))], "damaged"),
    ):
        with pytest.raises(GateError, match=says):
            merge(repo, reports)


@given(
    st.dictionaries(st.text("abc", max_size=3), st.floats(0, 10)),
    st.lists(st.text("abc", max_size=3)),
    st.integers(1, 5),
)
def test_every_function_is_in_exactly_one_shard(times, functions, total):
    parts = [functions_of_shard(functions, times, index, total) for index in range(1, total + 1)]
    assert sorted(name for part in parts for name in part) == sorted(set(functions))


def test_known_times_give_the_slow_test_a_shard_of_its_own(repo, plugins):
    repo.propose({}, BASE)
    assert repo.cli("times").returncode == 0
    times = json.loads((repo.root / ".test_durations").read_text())
    assert len(times) == 3
    repo.commit({".test_durations": json.dumps(times | {f"{TESTS}::test_tip": 60})})
    assert repo.rung("tests", shard=Shard(1, 2)).summary == "1 passed"
