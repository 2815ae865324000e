import pytest
from projects import SOURCE, TESTS, append, rules
from smoke_samples import assert_says, change_in_memory

from gatekeeper.rungs.smoke import new_warnings
from gatekeeper.runtime.site.gatekeeper_runtime.events import Warned

PAY = "shop/pay.py"
NEVER_AWAITED = "coroutine 'Bank.allows' was never awaited"
ASYNC = {"shop/bank.py": "async def allows(): pass\n"}
CASES = {
    "a condition": ("never-awaited: `allows` is called here without `await`", "if not bank.allows(): pass"),
    "a statement": ("never-awaited", "bank.allows()"),
    "a variable that is only tested": ("never-awaited", "ok = bank.allows()\nassert ok"),
    "a callback": ("never-awaited", "callback()"),
    "passed to what a test may have replaced": ("new-warning", "asyncio.run(bank.allows())"),
    "passed on through a variable": ("new-warning", "work = bank.allows()\nasyncio.create_task(work)"),
    "returned": ("new-warning", "def pay(): return bank.allows()"),
}


@pytest.mark.parametrize("name", CASES)
def test_only_a_coroutine_that_the_product_drops_fails(name):
    words, code = CASES[name]
    warning = Warned(PAY, 1, "RuntimeWarning", NEVER_AWAITED, is_origin=True)
    assert_says(new_warnings.findings(change_in_memory({PAY: code}, ASYNC), [warning]), words)


@pytest.mark.parametrize(
    ("was", "words"), [("def allows(): pass\n", "never-awaited"), ("async def allows(): 1\n", None)]
)
def test_an_old_call_counts_only_if_its_function_has_become_async(was, words):
    change = change_in_memory(ASYNC, {PAY: "bank.allows()\n", "shop/bank.py": was})
    assert_says(new_warnings.findings(change, [Warned(PAY, 1, "RuntimeWarning", NEVER_AWAITED, True)]), words)


@pytest.mark.parametrize(
    ("line", "message", "words"),
    [(1, "old", None), (2, "use now()", "new warning: UserWarning: use now()"), (2, "coroutine 'AsyncMockMixin._execute_mock_call' was never awaited", None)],
)  # fmt: skip
def test_another_warning_is_shown_if_its_statement_is_new(line, message, words):
    change = change_in_memory({PAY: append("utcnow()\n")}, {PAY: "today()\n"})
    assert_says(new_warnings.findings(change, [Warned(PAY, line, "UserWarning", message, False)]), words)


@pytest.mark.parametrize(("word", "expected"), [("", ["smoke/never-awaited"]), pytest.param("await", [], marks=pytest.mark.slow)])  # fmt: skip
def test_the_call_is_found_although_the_coroutine_is_dropped_later_and_in_a_thread(repo, word, expected):
    source = f"\n\nasync def is_open():\n    return True\n\n\nasync def order():\n    ok = {word} is_open()\n    if ok:\n        return 1\n"  # fmt: skip
    test = "\n\ndef test_order():\n    import asyncio, cafe.bill\n    assert asyncio.run(asyncio.to_thread(asyncio.run, cafe.bill.order())) == 1\n"
    result = repo.propose({SOURCE: append(source), TESTS: append(test)}).rung("smoke")
    assert rules(result) == expected
    assert all((each.path, each.line) == (SOURCE, 16) for each in result.findings)
