"""The change's one budget of mutants, and the rung's head start."""

import pytest
from projects import SOURCE, TESTS, append, rules
from servers import free_port

from gatekeeper.engine.policy import open_ruled
from gatekeeper.rungs.context import Options
from gatekeeper.rungs.proof import rung
from gatekeeper.rungs.proof.attempt import Attempt
from gatekeeper.rungs.proof.budget import share_out
from gatekeeper.system import sandbox

LONG = "\n\ndef long_sum(n: int) -> int:\n" + "".join(f"    n = n + {i}\n" for i in range(2, 40)) + "    return n\n"


def spent_after(budget, needs):
    """Each test is proven once it has spent what it needs."""
    attempts = {Attempt(None, [f"test_{number}"]): need for number, need in enumerate(needs)}

    def search(served, allowance):
        for attempt in served:
            attempt.spent = min(attempt.spent + allowance, attempts[attempt])
            attempt.tried = set(range(attempt.spent))
            attempt.proof = "caught" if attempt.spent == attempts[attempt] else ""

    share_out(budget, list(attempts), search)
    return [attempt.spent for attempt in attempts]


@pytest.mark.parametrize(
    ("budget", "needs", "spent"),
    [
        (80, [999], [80]),
        (80, [999, 999], [40, 40]),
        (80, [10, 999], [10, 120]),
        (16, [8, 16, 24], [8, 16, 24]),
        (16, [999] * 4, [8, 8, 0, 0]),
        (16, [1, 999, 999, 999], [1, 8, 8, 8]),
        (0, [999], [0]),
    ],
)
def test_the_budget_is_shared_and_each_proof_fills_it_again(budget, needs, spent):
    assert spent_after(budget, needs) == spent


def test_a_test_with_nothing_left_to_try_ends_the_sharing():
    calls = []
    share_out(80, [Attempt(None, ["test_x"])], lambda *call: calls.append(call))
    assert len(calls) == 1


def test_loose_tests_cannot_use_up_the_mutants_that_show_a_hollow_one(repo):
    loose = "".join(f"\n\ndef test_loose_{n}():\n    assert long_sum({n}) != 'x'\n" for n in range(3))
    hollow = "\n\ndef test_hollow():\n    assert share(9, 3) != 'x'\n"
    base = {SOURCE: append(LONG), "gatekeeper.toml": "[proof]\nmutants = 30\n"}
    result = repo.propose({TESTS: append(f"\n\nfrom cafe.bill import long_sum{loose}{hollow}")}, base).rung("proof")
    assert [each.message.split()[0] for each in result.findings if each.rule == "proof/unproven"] == [
        f"{TESTS}::test_hollow"
    ]
    faced = [int(each.message.split("first ")[1].split()[0]) for each in result.findings if "first" in each.message]
    assert len(faced) == 3
    assert 3 * 6 < sum(faced) <= 3 * 6 + 30  # the first six of each, and then the one budget


@pytest.mark.skipif(not sandbox.isolates(), reason="needs a full sandbox")
@pytest.mark.parametrize(
    ("body", "settings", "is_done_ahead"),
    [
        ("", "", True),
        ("", "[tests]\nworkers = 1\n", False),
        ("with socket.socket() as server:\n        server.bind(('127.0.0.1', PORT))", "", False),
    ],
)
def test_the_rung_starts_early_only_if_it_can_disturb_nothing(repo, monkeypatch, body, settings, is_done_ahead):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    test = f"\n\ndef test_new():\n    import socket\n    {body}\n    assert tip(100, 10) == 10\n"
    repo.propose({TESTS: append(test.replace("PORT", str(free_port())))}, {"gatekeeper.toml": settings})
    with open_ruled(Options(repo.root, "main", use_cache=False)) as context:
        prepared = rung.prepare(context)
        result = rung.run(context, prepared)
    assert (prepared is not None, result.summary, rules(result)) == (is_done_ahead, "1 of 1 new test proven", [])


def test_an_assertion_whose_failure_is_dropped_is_held_however_many_mutants_there_are(repo):
    test = "def test_it():\n    try:\n        assert long_sum(1) == 5\n    except AssertionError:\n        pass\n"
    base = {SOURCE: append(LONG), "gatekeeper.toml": "[proof]\nmutants = 10\n"}
    result = repo.propose({TESTS: append(f"\n\nfrom cafe.bill import long_sum\n\n\n{test}")}, base).rung("proof")
    assert rules(result) == ["proof/unproven"]
