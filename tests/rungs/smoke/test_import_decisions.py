"""What is imported for a change, and what is concluded from a failure. The failures are built by hand."""

from dataclasses import replace

import pytest
from projects import append, swap
from smoke_samples import PYPROJECT, change_in_memory, prepend, said

from gatekeeper.rungs.smoke import what_to_import
from gatekeeper.rungs.smoke.import_failures import ANOTHER_PLATFORM, Failure, Miss, what_it_lacks
from gatekeeper.rungs.smoke.import_runs import DJANGO_SETUP, Outcome, explain
from gatekeeper.rungs.smoke.imports import Comparison
from gatekeeper.rungs.smoke.subject import CannotCheck
from gatekeeper.rungs.smoke.what_to_import import Origin

RENAME = {"shop/price.py": swap("def gross", "def with_tax")}
IN_A_FUNCTION = {"shop/price.py": swap("+ RATE", "+ str(RATE)")}
OPTIONAL = "try:\n    from shop.price import gross\nexcept ImportError:\n    gross = None\n"
# A target, whether it is chosen, the change, and perhaps the base.
TARGETS = {
    "a caller": ("shop.cart", True, RENAME),
    "a caller's caller": ("shop.report", True, RENAME, {"shop/report.py": "import shop.cart\n"}),
    "an unrelated module": ("shop.report", False, RENAME, {"shop/report.py": "import os\n"}),
    "an import in a function": ("shop.cart:total", True, {"shop/cart.py": swap("def total", "def amount")}),
    "a script's import": ("shop.price:gross", True, RENAME, {"scripts/fill.py": "from shop.price import gross\n"}),
    "a script itself": ("shop.fill", False, {"shop/fill.py": "import sys\nprint(sys.argv[1])\n"}),
    "an optional import of a name that is gone": ("shop.price:gross", True, RENAME, {"shop/tax.py": OPTIONAL}),
    "an optional import that may work": ("shop.price:gross", False, {"shop/tax.py": OPTIONAL}),
    "an entry point's module": ("shop.cli:main", True, {"shop/cli.py": swap("main", "run")}),
    "a new entry point": ("shop.tool:main", True, {PYPROJECT: swap("shop.cli:", "shop.tool:")}),
    "a function that no import calls": ("shop.price", False, IN_A_FUNCTION),
    "a function that a top level calls": ("shop.rates", True, IN_A_FUNCTION, {"shop/rates.py": "from shop.price import gross\nTOP = gross(1)\n"}),
    "a function that a constructor calls": ("shop.rates", True, IN_A_FUNCTION, {"shop/rates.py": "from shop import price\nclass Rate:\n    def __init__(self):\n        price.gross(1)\nTOP = Rate()\n"}),
    "a function that a decorator may call": ("shop.rates", True, IN_A_FUNCTION, {"shop/rates.py": "from shop import price\n@now\ndef top():\n    return price.gross(1)\n"}),
}  # fmt: skip


@pytest.mark.parametrize("name", TARGETS)
def test_what_a_change_may_have_broken_is_imported(name):
    target, is_chosen, *change = TARGETS[name]
    first, rest = what_to_import.choose(change_in_memory(*change))
    assert (target in first | rest) == is_chosen


def test_of_many_changed_modules_ten_and_those_on_a_cycle_get_a_process_of_their_own():
    head = {f"shop/{name}.py": "A = 1" for name in "abcdefghijkz"}
    head["shop/price.py"] = append("from shop.cart import total\n")
    first, rest = what_to_import.choose(change_in_memory(head, {"shop/z.py": "import json\n"}))
    assert list(first) == [f"shop.{name}" for name in (*"zabcdefghi", "price")]
    assert {"shop.j", "shop.cart"} <= set(rest)


def failure(kind="ValueError", message="no", **fields):
    place = {"path": "shop/tax.py", "line": 2, "lines": (2,), "importing": "shop/tax.py", "importing_line": 2}
    return Failure((kind,), message, **place | fields)


NEW_MODULE = change_in_memory({"shop/tax.py": "import sys\nif sys.argv:\n    raise ValueError('no')\n"})
PROGRAM = Miss("file", "/usr/bin/convert", "shop/tax.py", 2)
LACKS = {
    "a misspelled name": ("", failure("NameError")),
    "the project's own module": ("", failure("ModuleNotFoundError", module="shop.gone")),
    "a name that a library lacks": ("", failure("ImportError", module="json", name="parse")),
    "a part of a namespace": ("the module google.cloud", failure("ModuleNotFoundError", module="google.cloud", in_namespace=True)),
    "a module for Windows": (ANOTHER_PLATFORM, failure("ModuleNotFoundError", module="winreg", in_standard_library=True)),
    "a name for Windows": (ANOTHER_PLATFORM, failure("ImportError", module="ctypes", name="windll")),
    "what the exception shows": ("a database", failure(lacks="a database")),
    "words that sound like a service": ("", failure("RuntimeError", "cannot connect", is_deliberate=True)),
    "a library's refused connection": ("a connection to db:5432", failure(refused=("db:5432",), from_library=True)),
    "a file that the raising statement missed": ("the file /usr/bin/convert", failure(is_deliberate=True, misses=(PROGRAM,))),
    "a file that another statement missed": ("", failure(is_deliberate=True, misses=(replace(PROGRAM, line=1),))),
    "an accident after a miss": ("", failure(misses=(PROGRAM,))),
}  # fmt: skip


@pytest.mark.parametrize("name", LACKS)
def test_an_import_lacks_only_what_it_was_seen_to_ask_for(name):
    expected, failed = LACKS[name]
    assert what_it_lacks(NEW_MODULE, NEW_MODULE.head, failed) == expected


def test_a_module_that_refuses_this_platform_lacks_another():
    change = change_in_memory({"shop/tax.py": "import sys\nif sys.platform != 'win32':\n    raise ValueError('no')\n"})
    assert what_it_lacks(change, change.head, failure(is_deliberate=True)) == ANOTHER_PLATFORM


def needs(failed, retry):
    return explain(NEW_MODULE, NEW_MODULE.head, failed, retry).needs


def test_a_variable_is_needed_only_if_setting_it_gets_the_import_further():
    failed = failure(variables=("SHOP_KEY",))
    assert needs(failed, lambda names: None) == "the environment variable SHOP_KEY"
    assert needs(failed, lambda names: failed) == ""


def test_a_stand_in_that_breaks_the_import_sooner_is_left_out():
    failed = failure(variables=("SHOP_KEY", "SHOP_MODE"))

    def retry(names):
        return failure("KeyError", lines=(1,)) if "SHOP_MODE" in names else None

    assert needs(failed, retry) == "the environment variable SHOP_KEY"


def test_a_mistake_behind_a_variable_is_reported_in_its_place():
    mistake = failure("NameError", lines=(3,))
    assert explain(NEW_MODULE, NEW_MODULE.head, failure(variables=("KEY",)), lambda names: mistake) == (mistake, "")


def test_a_message_that_names_a_variable_is_believed_when_no_stand_in_fits():
    failed = failure(message="bad SHOP_URL", variables=("SHOP_URL",), is_deliberate=True)
    assert needs(failed, lambda names: failed) == "the environment variable SHOP_URL"


MISTAKE = Outcome(failure("NameError"), "")
NEEDS_A_KEY = Outcome(failure("KeyError"), "a key")
FOR_WINDOWS = Outcome(failure("ModuleNotFoundError"), ANOTHER_PLATFORM)
LOADED, ABSENT = "it loaded", "it was not there"
EDITED = change_in_memory({"shop/price.py": prepend("import os")})


@pytest.mark.parametrize(
    ("on_base", "on_head", "rules"),
    [
        (LOADED, MISTAKE, ["smoke/import"]),
        (LOADED, NEEDS_A_KEY, ["smoke/new-requirement"]),
        (LOADED, FOR_WINDOWS, ["smoke/import"]),
        (ABSENT, MISTAKE, ["smoke/import"]),
        (ABSENT, NEEDS_A_KEY, ["smoke/not-checked"]),
        (ABSENT, FOR_WINDOWS, []),
        (MISTAKE, MISTAKE, []),
        (NEEDS_A_KEY, MISTAKE, ["smoke/import"]),
        (NEEDS_A_KEY, NEEDS_A_KEY, ["smoke/not-checked"]),
    ],
)
def test_the_base_shows_whose_fault_a_failed_import_is(on_base, on_head, rules):
    origins = {"shop.price": Origin("shop/price.py", "shop/price.py", is_module=True)}
    tried = [] if on_base == ABSENT else ["shop.price"]
    before = {} if on_base in (LOADED, ABSENT) else {"shop.price": on_base}
    found = Comparison(EDITED, origins, {"shop.price": on_head}, tried, before).findings()
    assert [each.rule for each in found] == rules


def test_one_error_that_stops_several_modules_is_one_finding():
    origins = {f"shop.{name}": Origin(name, f"shop/{name}.py", is_module=True) for name in ("cart", "price")}
    found = Comparison(EDITED, origins, dict.fromkeys(origins, MISTAKE), list(origins), {}).findings()
    assert said(found) == ["import: cart, price cannot be loaded: NameError: no"]


def test_nothing_is_concluded_if_django_cannot_be_set_up_on_the_base():
    both = {DJANGO_SETUP: NEEDS_A_KEY}
    comparison = Comparison(EDITED, {DJANGO_SETUP: Origin("Django", "manage.py")}, both, [DJANGO_SETUP], both)
    with pytest.raises(CannotCheck, match="on the base"):
        list(comparison.findings())
