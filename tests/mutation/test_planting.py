"""What a run with a planted fault shows."""

import pytest
from observed import PASSED, SKIPPED, failed, ran

from gatekeeper.mutation.planting import Fate, judge
from gatekeeper.testing.results import Cause

ONE, TWO = "test_a.py::test_one", "test_a.py::test_two"


@pytest.mark.parametrize(
    ("run", "fate"),
    [
        (ran({ONE: PASSED, TWO: failed()}), Fate.CAUGHT),
        (ran({ONE: failed()}, finished=False), Fate.CAUGHT),
        (ran({ONE: PASSED, TWO: SKIPPED}), Fate.SURVIVED),
        (ran({f"{ONE}[1]": PASSED, TWO: PASSED}), Fate.SURVIVED),
        (ran({ONE: PASSED}), Fate.UNDECIDED),
        (ran({ONE: PASSED, TWO: PASSED}, finished=False, timed_out=True), Fate.UNDECIDED),
        (ran({ONE: PASSED, TWO: failed(Cause.CRASH)}), Fate.UNDECIDED),
    ],
    ids=["fails", "fails and then hangs", "passes", "with parameters", "one never ran", "hangs", "only crashes"],
)
def test_the_three_fates(run, fate):
    assert judge(run, [ONE, TWO], counts=lambda _, failure: failure.failed_assertion).fate is fate


def test_a_pass_without_the_service_is_no_survival():
    assert judge(ran({ONE: PASSED}), [ONE], lacks_a_service=True).fate is Fate.UNDECIDED
