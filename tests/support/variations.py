"""Keeps most values of a parametrized test out of the default run."""

import pytest


def slow(*values, id=None):
    """One set of parameters that only `scripts/test --all` runs."""
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


def slow_except(quick, among):
    """Every value of `among`, marked as slow unless it is in `quick`."""
    assert set(quick) <= set(among)
    return [value if value in quick else slow(value) for value in among]
