"""How many mutants a comparison of edited tests may spend."""

import pytest

from gatekeeper.rungs.integrity.budget import affordable


@pytest.mark.parametrize(
    ("cost", "suite_cases", "tried"),
    [(30, 1, 120), (60, 1, 60), (60, 6000, 100), (60, 9000, 120), (5000, 1, 30)],
)
def test_only_large_tests_get_fewer_mutants(cost, suite_cases, tried):
    assert affordable([cost] * 120, 120, suite_cases) == tried
