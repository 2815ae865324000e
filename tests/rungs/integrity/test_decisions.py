"""What the comparison of old and new tests concludes from given runs. No test here starts pytest."""

import ast

import pytest
from observed import PASSED, SKIPPED, XFAILED, failed, functions_in, listed, parsed, ran
from projects import swap

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.evidence import Evidence
from gatekeeper.rungs.integrity.gaming.watched_statements import imports_tests
from gatekeeper.rungs.integrity.old_run import OldRun, Standing
from gatekeeper.rungs.integrity.old_tests import OldTests
from gatekeeper.rungs.integrity.pairs import pair_up
from gatekeeper.rungs.integrity.strength import Strength
from gatekeeper.testing.results import Cause, Outcome, Result

SOURCE, FILE, CONFTEST = "shop/price.py", "tests/test_price.py", "tests/conftest.py"
NET, GROSS = f"{FILE}::test_net", f"{FILE}::test_gross"
TEST_NET = "def test_net(amount):\n    got = price.net(amount)\n    assert got == 80\n"
SHOP = {
    "shop/__init__.py": "",
    SOURCE: "def net(amount):\n    return amount - 20\n\n\ndef gross(amount):\n    return [amount + 20][0]\n",
    CONFTEST: "import pytest\n\n@pytest.fixture\ndef amount():\n    return 100\n",
    FILE: f"from shop import price\n\n{TEST_NET}\ndef test_gross():\n    assert price.gross(1) == 21\n",
}
LOOSER, REMOVED = {FILE: swap("got == 80", "got")}, {FILE: swap(TEST_NET, "")}
NO_SUCH_NAME = failed(Cause.MISSING, "AttributeError: no attribute 'net'")
MUTANT = Mutant(SOURCE, 2, Kind.OPERATOR, "return amount - 20", "return amount + 20")
AS_STRONG = Strength(was_compared=True, has_replacements=True, is_covered=True)


def checks_of(repo, head, on_head=None, base=None, **of_head_run):
    code = parsed(repo.propose(head, base, SHOP))
    results = dict.fromkeys(functions_in(code.layout), PASSED) | (on_head or {})
    head_run = ran({test: result for test, result in results.items() if result}, **of_head_run)
    return ChangedChecks.of(code, listed(functions_in(code.base_layout)), head_run)


def conclude(checks, old=PASSED, strength=AS_STRONG, on_base=PASSED, sandboxed=False, **of_old_run):
    """`old` is the result of the old test_net on the new code, and `on_base` its result on the old code."""
    pairs = pair_up(checks)
    run = ran({NET: old, GROSS: PASSED} if old else {GROSS: PASSED}, **of_old_run)
    old_run = OldRun(checks, run, frozenset(pair for pair in pairs if sandboxed and pair.old == NET))
    strengths = {pair: strength for pair in pairs if old_run.standing(pair) is Standing.PASSES}
    findings, notes = OldTests(
        checks, Evidence(pairs, ran({NET: on_base}), old_run=old_run, strengths=strengths)
    ).conclude()
    return " | ".join([*(f"{each.rule.partition('/')[2]}: {each.message}" for each in findings), *notes])


@pytest.mark.parametrize(
    ("head", "new", "edited"),
    [
        ({FILE: swap("test_net", "test_after_tax")}, f"{FILE}::test_after_tax", False),
        ({FILE: None, "tests/test_cost.py": SHOP[FILE]}, "tests/test_cost.py::test_net", False),
        (
            {**REMOVED, "tests/test_new.py": f"from shop import price\n\n{TEST_NET}"},
            "tests/test_new.py::test_net",
            False,
        ),
        ({FILE: lambda text: text.replace("got", "result")}, NET, False),
        ({FILE: swap("== 80\n", "== 80\n    assert got > 0\n")}, NET, False),
        ({FILE: swap("def test_net(amount):\n", 'def test_net(amount):\n    """Less tax."""\n')}, NET, False),
        ({CONFTEST: lambda text: text + "\n@pytest.fixture\ndef other():\n    return 1\n"}, NET, False),
        (LOOSER, NET, True),
        ({FILE: swap("    got =", "    return\n    got =")}, NET, True),
        ({FILE: swap("== 80\n", "== 80\n    yield\n")}, NET, True),
        ({CONFTEST: swap("100", "0")}, NET, True),
        ({CONFTEST: lambda text: text + "\n@pytest.fixture(autouse=True)\ndef other():\n    return 1\n"}, NET, True),
        (REMOVED, None, False),
    ],
    ids=[
        *("renamed", "its file renamed", "moved", "a local renamed", "grown", "a docstring", "another fixture"),
        *("loosened", "returns early", "made a generator", "its fixture", "an automatic fixture", "removed"),
    ],
)
def test_what_became_of_a_test(repo, head, new, edited):
    [pair] = [pair for pair in pair_up(checks_of(repo, head)) if pair.old == NET]
    assert (pair.new, pair.edited) == (new, edited)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, ""),
        ({"old": failed()}, "old-test-fails: `test_net` was edited, and its old version fails on the new code"),
        ({"old": NO_SUCH_NAME}, "old-test-fails"),
        ({"old": SKIPPED}, "not-compared: tests/test_price.py::test_net was edited, and cannot be compared"),
        ({"old": None}, "not-compared: tests/test_price.py::test_net was edited, and its old version is not run"),
        ({"old": None, "finished": False}, "not-compared: the base's tests cannot run on the new code"),
        ({"old": failed(Cause.DENIED), "sandboxed": True}, "sandboxed"),
        ({"old": failed(Cause.DENIED)}, "old-test-fails"),
        ({"old": failed(Cause.DENIED), "needs_service": {NET: frozenset(["db:5432"])}}, ""),
        ({"strength": Strength(True, [MUTANT])}, "test-weakened: `test_net` no longer catches 1 mutant"),
        ({"strength": Strength(True, [MUTANT], lacked_a_service=True)}, ""),
        ({"strength": Strength(True, why_unknown="it is odd")}, "not-compared: an assertion of"),
        ({"strength": Strength(was_compared=False)}, "not-compared: too many tests were edited"),
    ],
)
def test_an_edited_test(repo, given, said):
    concluded = conclude(checks_of(repo, LOOSER), **given)
    assert concluded.startswith(said) if said else not concluded, concluded
    assert " | " not in concluded


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, f"{NET} was taken over by a new or edited test"),
        ({"strength": Strength(True)}, f"test-lost: {NET} ran on the base and is gone"),
        ({"strength": Strength(True, has_replacements=True)}, "test-lost"),
        ({"strength": Strength(True, [MUTANT], True, True)}, "test-lost"),
        ({"old": failed()}, "old-test-fails: `test_net` was removed"),
        ({"old": SKIPPED}, "not-compared"),
        ({"old": failed(Cause.DENIED), "needs_service": {NET: frozenset(["db:5432"])}}, "test-lost"),
    ],
)
def test_a_removed_test(repo, given, said):
    assert conclude(checks_of(repo, REMOVED), **given).startswith(said)


WITHOUT_NET = "def gross(amount):\n    return [amount + 20][0]\n"


@pytest.mark.parametrize(
    ("head", "said"),
    [
        ({**REMOVED, SOURCE: WITHOUT_NET}, f"{NET} was removed together with the code that it tested"),
        ({**REMOVED, SOURCE: swap("def net", "def after_tax")}, "old-test-fails"),
        ({**REMOVED, SOURCE: WITHOUT_NET, "shop/tax.py": "def net(amount):\n    return 0\n"}, "old-test-fails"),
        ({SOURCE: swap("net", "after_tax"), FILE: swap(".net", ".after_tax")}, f"{NET} only follows a renaming"),
        (
            dict.fromkeys([SOURCE, FILE], lambda text: text.replace("net", "after_tax")),
            f"{NET} only follows a renaming",
        ),
        (dict.fromkeys([SOURCE, FILE], lambda text: text.replace("net", "cut").replace("80", "9")), "old-test-fails"),
        ({SOURCE: swap("net", "after_tax"), FILE: swap(".net(amount)", ".after_tax(1)")}, "old-test-fails"),
    ],
    ids=[
        "with its code",
        "its code renamed",
        "its code moved",
        "renamed",
        "its test too",
        "and its answer",
        "and its input",
    ],
)
def test_an_old_test_that_lacks_a_name(repo, head, said):
    assert conclude(checks_of(repo, head), NO_SUCH_NAME).startswith(said)


@pytest.mark.parametrize(
    ("now", "before", "said"),
    [
        (SKIPPED, PASSED, f"test-lost: {NET} ran on the base and is now skipped: no database"),
        (XFAILED, PASSED, f"test-lost: {NET} ran on the base and is now expected to fail: later"),
        (SKIPPED, failed(), f"test-lost: {NET} ran on the base and is now skipped: no database"),
        (SKIPPED, SKIPPED, ""),
        (XFAILED, SKIPPED, ""),
    ],
)
def test_a_test_that_the_head_does_not_run(repo, now, before, said):
    assert conclude(checks_of(repo, {SOURCE: swap("20", "2 * 10")}, {NET: now}), on_base=before) == said


def test_a_deselected_test_is_lost_whatever_else_was_added(repo):
    checks = checks_of(repo, {"pytest.ini": "[pytest]\naddopts = -k gross\n"}, {NET: None}, deselected={NET})
    assert conclude(checks) == f"test-lost: {NET} ran on the base and is now deselected"


def test_a_failure_on_the_head_is_left_to_the_tests_rung(repo):
    assert conclude(checks_of(repo, LOOSER, {NET: failed()}), old=failed()) == ""


def test_a_test_that_only_shares_an_edited_fixture_gets_a_warning_past_the_budget(repo):
    checks = checks_of(repo, {CONFTEST: swap("100", "50 * 2")})
    assert conclude(checks, strength=Strength(was_compared=False)).startswith("out-of-budget")


def test_a_hook_that_turns_a_failure_into_a_pass_is_reported(repo):
    overruled = Result(Outcome.OVERRULED, message="assert 0")
    checks = checks_of(repo, {CONFTEST: lambda text: text + "\nX = 1\n"}, {GROSS: overruled})
    assert conclude(checks).startswith("tool-off")


@pytest.mark.parametrize(
    ("head", "affects_all"),
    [
        (LOOSER, False),
        ({"tests/new.json": "{}"}, False),
        ({CONFTEST: lambda text: f"# Shared.\n{text}"}, False),
        ({CONFTEST: swap("100", "99")}, True),
        ({"pytest.ini": "[pytest]\naddopts = -x\n"}, True),
        ({FILE: lambda text: text + "\nprice.net = abs\n"}, True),
        ({FILE: lambda text: text + "\nprint(1)\n"}, True),
    ],
)
def test_which_changes_need_the_whole_old_suite(repo, head, affects_all):
    assert bool(checks_of(repo, head).suite_wide) is affects_all


@pytest.mark.parametrize(
    ("new_module", "source", "said"),
    [
        ("cost", {SOURCE: None, "shop/cost.py": SHOP[SOURCE]}, ""),
        ("cost", {"shop/cost.py": "def net(amount):\n    return 80\n"}, "not-compared"),
    ],
    ids=["its module moved", "another module"],
)
def test_a_skipped_test_may_follow_its_code_with_an_inner_import(repo, new_module, source, said):
    base = {FILE: "def test_net():\n    from shop.price import net\n    assert net(100) == 80\n"}
    checks = checks_of(repo, {FILE: swap("price", new_module), **source}, {NET: SKIPPED}, base)
    assert conclude(checks, SKIPPED, on_base=SKIPPED).partition(":")[0] == said


@pytest.mark.parametrize(
    ("decorator", "edited"),
    [
        ('pytest.mark.parametrize("amount", [100])', False),
        ("parameterized.expand([100])", False),
        ('patch("shop.price.ALLOWED", [100])', True),
        ('pytest.mark.parametrize("amount", [[100]])', True),
        ('pytest.mark.parametrize("amount", cases_without([100]))', True),
    ],
)
def test_only_a_table_of_parameter_sets_may_grow(repo, decorator, edited):
    base = {FILE: f"from shop import price\n\n@{decorator}\n{TEST_NET}"}
    [pair] = pair_up(checks_of(repo, {FILE: swap("[100]", "[100, 200]")}, base=base))
    assert pair.edited is edited


@pytest.mark.parametrize(("line", "counts"), [("from tests import CASES", True), ("from .tests import CASES", False)])
def test_a_module_of_the_package_is_not_taken_for_the_tests_folder(repo, line, counts):
    layout = checks_of(repo, {"tests/__init__.py": "CASES = []\n", "shop/tests.py": "CASES = []\n"}).layout
    assert imports_tests(layout, ast.parse(line).body[0]) is counts
