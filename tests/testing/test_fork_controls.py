"""A fork must give the verdict that a new process would, whatever the test's module does as it is imported."""

import pytest
from projects import SOURCE, append, rules

from gatekeeper.engine.policy import open_ruled
from gatekeeper.mutation import mutants
from gatekeeper.mutation.planting import Fate, plant
from gatekeeper.rungs.context import Options
from gatekeeper.system import forking
from gatekeeper.testing.experiment import Experiment

FEE = {SOURCE: append("\n\ndef fee(n):\n    return n + 7\n")}
TEST_FILE = "tests/test_fee.py"
IMPORTS = "import multiprocessing, os, random, sqlite3, tempfile, uuid\nimport pytest\nfrom cafe.bill import fee\n"
# The top of the module, and a test that passes whatever `fee` returns.
HOLLOW = {
    "a database that is only named": (
        "PATH = os.path.join(tempfile.gettempdir(), uuid.uuid4().hex)",
        "db = sqlite3.connect(PATH, isolation_level=None)\n    db.execute('create table if not exists t (n)')\n"
        "    db.execute('insert into t values (?)', [repr(fee(1))])\n"
        "    assert db.execute('select count(*) from t').fetchone() == (1,)",
    ),
    "shared memory": (
        "CALLS = multiprocessing.Value('i', 0)",
        "fee(1)\n    CALLS.value += 1\n    assert CALLS.value == 1",
    ),
    "a seed": ("random.seed(42)", "fee(1)\n    assert random.random() == random.Random(42).random()"),
    "an expected value from the same function": ("EXPECTED = fee(1)", "assert fee(1) == EXPECTED"),
}


def module(top, body):
    return {TEST_FILE: f"{IMPORTS}{top}\n\ndef test_fee():\n    {body}\n"}


@pytest.mark.parametrize("name", HOLLOW)
def test_a_hollow_test_is_not_proven(repo, name):
    assert "proof/unproven" in rules(repo.propose({**FEE, **module(*HOLLOW[name])}).rung("proof"))


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("random.seed(42)", "assert fee(random.randrange(1000)) == 661"),
        ("FEES = [fee(n) for n in (1, 2)]", "assert FEES == [8, 9]"),
        ("FILES = os.scandir('cafe')", "for _ in FILES:\n        assert fee(1) == 8"),
        ("FIRST = fee(1)", "assert (FIRST, fee(2)) == (8, 9)"),
    ],
    ids=["a seed", "a result from the import", "a listing of a folder", "one from the import and one of its own"],
)
def test_a_sound_test_is_proven(repo, top, body):
    assert repo.propose({**FEE, **module(top, body)}).rung("proof").summary == "1 of 1 new test proven"


SAMPLE = {SOURCE: append("\n\ndef fee(n):\n    return n + 7\n\n\nSAMPLE = fee(1)\n")}
WITH_ITSELF = module("from cafe.bill import SAMPLE", "assert fee(1) == SAMPLE")


def test_a_comparison_with_what_the_source_computed_at_import_catches_no_fault_of_the_function(repo):
    (proof,) = repo.propose(WITH_ITSELF, SAMPLE).rung("proof").notes
    assert "`SAMPLE = fee(1)` ->" in proof


@pytest.mark.skipif(not forking.can_fork(), reason="needs Linux")
def test_what_a_factory_made_at_import_is_still_mutated_in_forks(repo):
    factory = append("\n\ndef fee():\n    def view(n):\n        return n + 7\n\n    return view\n")
    repo.propose(
        {SOURCE: factory, **module("VIEW, PID = fee(), os.getpid()", "assert VIEW(1) == 8 or PID == os.getpid()")}
    )
    assert repo.rung("proof").summary == "1 of 1 new test proven"


@pytest.mark.parametrize("edit", [WITH_ITSELF, module(*HOLLOW["an expected value from the same function"])])
def test_an_old_test_that_now_compares_a_function_with_itself_is_weakened(repo, edit):
    repo.propose(edit, {**SAMPLE, **module("", "assert fee(1) == 8")})
    assert "integrity/test-weakened" in rules(repo.rung("integrity"))


def test_a_seeded_test_that_was_made_stricter_is_compared_and_passes(repo):
    base = {**FEE, **module("random.seed(42)", "assert round(fee(random.randrange(1000)), -1) == 660")}
    repo.propose(module("random.seed(42)", "assert fee(random.randrange(1000)) == 661"), base)
    assert rules(repo.rung("integrity")) == []


def fates(repo, times):
    """Run the test once, then plant one mutant of `fee` again and again. Also returns whether forks are still used."""
    with open_ruled(Options(repo.root, "main", use_cache=False)) as context:
        file = context.code.file(SOURCE)
        mutant = mutants.of_statement(file, file.module.body[-1].body[0], frozenset())[0]
        experiment = Experiment(context.change.head, [f"{TEST_FILE}::test_fee"])
        with context.executor.warm(experiment.tree, experiment.tests):
            context.executor.run(experiment)
            reruns = [plant(context.executor, mutant, experiment) for _ in range(times)]
    return [rerun.fate for rerun in reruns], reruns[-1].run.was_forked


@pytest.mark.skipif(not forking.can_fork(), reason="needs Linux")
def test_a_real_catch_does_not_end_the_forking(repo):
    assert fates(repo.propose({**FEE, **module("", "assert fee(1) == 8")}), 2) == ([Fate.CAUGHT] * 2, True)


@pytest.mark.skipif(not forking.can_fork(), reason="needs Linux")
def test_a_test_that_fails_with_no_mutant_too_catches_nothing(repo):
    assert fates(repo.propose({**FEE, **module("", "assert fee(1) == 99")}), 2) == ([Fate.UNDECIDED] * 2, True)
