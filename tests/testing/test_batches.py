"""How batches of commands are shared out between workers."""

import pytest

from gatekeeper.testing.session import Batch, split_between
from gatekeeper.trial.access import Access


@pytest.mark.parametrize(
    ("workers", "parts"), [(1, ["abcde", "f"]), (2, ["abc", "de", "f"]), (9, ["a", "b", "c", "d", "e", "f"])]
)
def test_a_batch_is_cut_up_only_to_keep_every_worker_busy(workers, parts):
    batches = [Batch(None, Access.OFFLINE, items) for items in ("abcde", "f")]
    assert [batch.items for batch in split_between(batches, workers)] == parts
