"""Tests that are merged or renamed, and lose a check on the way."""

import pytest
from projects import rules

DAYS = dict(zip("abcdefghijklmnop", range(2, 18), strict=True))
RATES = f"""
    from dataclasses import dataclass

    DAYS = {DAYS}

    @dataclass
    class Rate:
        cents: int
        days: int

    def rate_for(zone):
        return Rate(ord(zone), DAYS[zone])
"""
OLD = """
    from cafe.rates import rate_for

    def test_near():
        assert rate_for("a").days == 2

    def test_far():
        assert rate_for("p").cents == 112
        assert rate_for("p").days == 17
"""


@pytest.mark.parametrize(
    ("of_the_far_zone", "found"),
    [("rate_for('p').cents == 112", ["integrity/test-lost"]), ("rate_for('p') == Rate(112, 17)", [])],
)
def test_a_merged_test_must_check_each_row_of_a_table_that_the_old_ones_did(repo, of_the_far_zone, found):
    merged = f"""
        from cafe.rates import Rate, rate_for

        def test_zones():
            assert rate_for("a") == Rate(97, 2)
            assert {of_the_far_zone}
    """
    repo.propose({"tests/test_rates.py": merged}, {"cafe/rates.py": RATES, "tests/test_rates.py": OLD})
    assert rules(repo.rung("integrity")) == found
