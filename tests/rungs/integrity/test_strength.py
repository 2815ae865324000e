"""How many mutants a comparison of edited tests may spend."""

import pytest

from gatekeeper.rungs.integrity.strength import affordable


@pytest.mark.parametrize(
    ("cost", "suite_seconds", "tried"),
    [(0.4, 1, 120), (1, 1, 60), (1, 100, 100), (1, 600, 120), (1000, 1, 30)],
)
def test_only_slow_tests_get_fewer_mutants(cost, suite_seconds, tried):
    assert affordable([cost] * 120, 120, suite_seconds) == tried
