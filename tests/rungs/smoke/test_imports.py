"""Real imports. test_import_decisions.py tries what is concluded from them, with no process."""

import socket

import pytest
from projects import append, swap
from smoke_samples import PYPROJECT, SHOP, findings, prepend, said, slow_except

RENAME = {"shop/price.py": swap("def gross", "def with_tax")}
UPDATED = {**RENAME, "shop/cart.py": lambda text: text.replace("gross", "with_tax")}
SETUP_PY = "from setuptools import setup\nsetup(name='shop', entry_points={'console_scripts': ['shop=shop.cli:main']})"
BROKEN = {
    "a caller left behind": ("cannot import name 'gross'", RENAME),
    "a module that moved": ("No module named 'shop.price'", {"shop/price.py": None, "shop/tax.py": SHOP["shop/price.py"]}),
    "an import in a function": ("the import in shop/cli.py", {"shop/cart.py": swap("def total", "def amount")}),
    "a new import in a function": ("'nett'", {"shop/price.py": swap("    return", "    from .cart import nett\n    return")}),
    "hidden by a handler": ("'gross'", UPDATED, {"shop/tax.py": "try:\n    from .price import gross\nexcept ImportError:\n    gross = None\n"}),
    "a cycle among many changes": ("partially initialized", {**{f"shop/{name}.py": "A = 1" for name in "abcdefghijk"}, "shop/price.py": append("\nfrom shop.cart import total\n")}),
    "an import that only its neighbours still make": ("module 'xml' has no attribute", {**{f"shop/{name}.py": "import xml.dom.minidom" for name in "abcy"}, "shop/x.py": swap("import xml.dom", "import xml")}, {"shop/x.py": "import xml.dom\nNode = xml.dom.Node\n"}),
    "a script": ("the import in scripts/fill.py", UPDATED, {"scripts/fill.py": "import sys\nfrom shop.price import gross\ngross(sys.argv[1])\n"}),
    "__main__": ("shop/__main__.py", UPDATED, {"shop/__main__.py": "from .price import gross\nprint(gross(1))\n"}),
    "an entry point": ("the entry point `shop`", {"shop/cli.py": swap("main", "run")}),
    "an entry point of setup.py": ("the entry point `shop`", {"shop/cli.py": swap("main", "run")}, {PYPROJECT: None, "setup.py": SETUP_PY}),
    "a new entry point": ("shop.tool", {PYPROJECT: swap("shop.cli:", "shop.tool:")}),
    "a cycle that one order hides": ("partially initialized", {"shop/price.py": append("\nfrom shop.cart import total\n")}),
    "a new module": ("NameError", {"shop/tax.py": "class Tax(Base):\n    pass\n"}),
    "a call at import": ("error: ", {"shop/price.py": prepend("import re\nCODE = re.compile('(')")}),
    "a call in a new module": ("error: ", {"shop/tax.py": "import re\nCODE = re.compile('(')\n"}),
    "words that sound like a service": ("cannot connect", {"shop/tax.py": "raise RuntimeError('cannot connect: API_KEY is not set on this platform')\n"}),
    "after a variable that it can do without": ("ZeroDivisionError", {"shop/tax.py": "import os\nMODE = os.getenv('SHOP_MODE')\nRATE = 1 / 0\n"}),
    "after a variable that takes no stand-in": ("ZeroDivisionError", {"shop/tax.py": "import os\nMODE = {'a': 1}[os.getenv('SHOP_MODE', 'a')]\nRATE = 1 / 0\n"}),
    "after its package's variable that takes no stand-in": ("ZeroDivisionError", {"shop/tax.py": "RATE = 1 / 0\n"}, {"shop/__init__.py": "import os\nMODE = {'a': 1}[os.getenv('SHOP_MODE', 'a')]\n"}),
    "after a file that it can do without": ("twice", {"shop/tax.py": "import os\nLOCAL = os.path.exists('/no/such.ini')\nraise ValueError('twice')\n"}),
    "behind a variable that the base needs too": ("NameError", {"shop/tax.py": append("RATE = rate\n")}, {"shop/tax.py": "import os\nKEY = os.environ['SHOP_KEY']\n"}),
    "a data file that was removed": ("FileNotFoundError", {"rates.txt": None, "shop/tax.py": append("X = 1\n")}, {"rates.txt": "", "shop/tax.py": "open('rates.txt').close()\n"}),
    "an old module, now for Windows only": ("winreg", {"shop/price.py": prepend("import winreg")}),
}  # fmt: skip
FINE = {
    "every caller updated": UPDATED,
    "a module for Windows": {"shop/windows.py": "import winreg\n"},
    "a module that refuses this platform": {"shop/mac.py": "import sys\nif sys.platform != 'win32':\n    raise ImportError('no')\n"},
    "a class that keeps os.stat": {"shop/files.py": "import os\nclass Disk:\n    stat = os.stat\nDisk().stat('.')\n"},
    "a name for Windows": {"shop/windows.py": "from ctypes import windll\n"},
    "its own version, although it is not installed": {"shop/__init__.py": "from importlib.metadata import version\nV = version('shop')\n"},
    "a script in the package": {"shop/fill.py": "import sys\nprint(sys.argv[1])\n"},
    "an optional import": {"shop/tax.py": "try:\n    from shop.fast import tax\nexcept ImportError:\n    tax = None\n"},
    "a cycle for the type checker": {"shop/price.py": prepend("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from shop.cart import total")},
    "broken before": ({"shop/old.py": append("X = 1\n")}, {"shop/old.py": "from shop.price import gone\n"}),
    "a package below backend/": {"backend/app/__init__.py": "", "backend/app/a.py": "from app import b\n", "backend/app/b.py": ""},
}  # fmt: skip


@pytest.mark.parametrize(
    "name",
    slow_except(
        BROKEN,
        "an import in a function",
        "an entry point",
        "an import that only its neighbours still make",
        "a cycle that one order hides",
        "after a variable that takes no stand-in",
        "a data file that was removed",
    ),
)
def test_code_that_no_longer_loads_fails(repo, name):
    words, *change = BROKEN[name]
    [line] = said(findings(repo, "imports", *change))
    assert line.startswith("import: ")
    assert words in line


@pytest.mark.parametrize(
    "name",
    slow_except(
        FINE,
        "every caller updated",
        "a module for Windows",
        "its own version, although it is not installed",
        "broken before",
    ),
)
def test_a_look_alike_is_quiet(repo, name):
    assert said(findings(repo, "imports", *(FINE[name] if isinstance(FINE[name], tuple) else [FINE[name]]))) == []


NEEDS = {
    "variable SHOP_KEY": "import os\nKEY = os.environ['SHOP_KEY']",
    "variable SHOP_A, SHOP_B": "import os\nif not (os.getenv('SHOP_A') and os.getenv('SHOP_B')):\n    raise ValueError('no')",
    "variable SHOP_PORT": "import os\nPORT = int(os.getenv('SHOP_PORT'))",
    "variable SHOP_URL": "import os\nif 'https://' not in os.getenv('SHOP_URL', ''):\n    raise ValueError('bad SHOP_URL')",
    "package some_absent_package": "import some_absent_package",
    "package other_package": "try:\n    import other_package\nexcept ImportError:\n    raise RuntimeError('no')",
    "file /no/such.ini": "open('/no/such.ini')",
    "no-such-program": "import shutil\nif not shutil.which('no-such-program'):\n    raise RuntimeError('no')",
    "context app": "import contextvars\ncontextvars.ContextVar('app').get()",
}  # fmt: skip


@pytest.mark.parametrize("need", slow_except(NEEDS, "variable SHOP_KEY", "package other_package", "no-such-program"))
def test_an_old_module_that_now_needs_something_from_outside_is_held(repo, need):
    [found] = findings(repo, "imports", {"shop/price.py": prepend(NEEDS[need])})
    assert (found.rule, found.path) == ("smoke/new-requirement", "shop/price.py")
    assert need in found.message.replace(" and ", ", ")


def test_a_new_module_that_needs_a_service_is_reported_as_not_checked(repo):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket\nsocket.create_connection({server.getsockname()})\n"
        [found] = findings(repo, "imports", {"shop/tax.py": code})
    assert (found.rule, found.path) == ("smoke/not-checked", "shop/tax.py")


@pytest.mark.slow
def test_what_the_base_needed_too_is_not_held(repo):
    base = {"shop/price.py": prepend(NEEDS["variable SHOP_KEY"])}
    [found] = findings(repo, "imports", {"shop/price.py": swap("20", "21")}, base)
    assert found.rule == "smoke/not-checked"


def test_a_library_that_objects_only_once_does_not_make_the_base_look_sound(repo):
    objects_once = "import sys\nif not hasattr(sys, 'warned'):\n    sys.warned = True\n    import other_package\n"
    base = {"shop/access.py": objects_once, "shop/tax.py": "import shop.access\n"}
    found = findings(repo, "imports", {"shop/tax.py": append("RATE = 1\n")}, base)
    assert [each.rule for each in found] == ["smoke/not-checked"]


@pytest.mark.slow
def test_the_remains_of_a_failed_library_are_not_loaded_for_later_imports(repo, tmp_path, monkeypatch):
    (library := tmp_path / "site/fussy").mkdir(parents=True)
    (library / "part.py").touch()
    (library / "__init__.py").write_text(
        "import sys, fussy.part\nif not hasattr(sys, 'warned'):\n    sys.warned = True\n    import other_package\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(library.parent))
    users = {f"shop/{name}.py": "import shop.access\n" for name in ("tax", "till")}
    found = findings(
        repo, "imports", dict.fromkeys(users, append("RATE = 1\n")), {"shop/access.py": "import fussy\n", **users}
    )
    assert [each.rule for each in found] == ["smoke/not-checked"]


def test_the_finding_has_the_place_and_a_command_that_shows_it(repo):
    [found] = findings(repo, "imports", RENAME)
    assert (found.path, found.line) == ("shop/cart.py", 1)
    assert found.detail.startswith("$ python -c 'import shop.cart'\n")


def test_an_edit_inside_a_function_starts_no_process(repo):
    result = repo.propose({"shop/price.py": swap("+ RATE", "+ RATE + 1")}, None, SHOP).rung("smoke")
    assert result.summary == "checked the oldest Python"


CALLERS = {
    "another module": {"shop/rates.py": "from shop.price import gross\nTOP = gross(1)\n"},
    "through a function and another name": {"shop/api.py": "from shop.cart import total as add_up\n", "shop/rates.py": "from shop.api import add_up\nTOP = add_up([1])\n"},
    "through a constructor": {"shop/rates.py": "from shop import price\nclass Rate:\n    def __init__(self):\n        price.gross(1)\nTOP = Rate()\n"},
    "through a decorator": {"shop/rates.py": "from shop import price\ndef now(f):\n    return f()\n@now\ndef top():\n    return price.gross(1)\n"},
}  # fmt: skip


@pytest.mark.parametrize("name", slow_except(CALLERS, "through a function and another name"))
def test_an_edit_inside_a_function_that_an_import_calls_is_checked(repo, name):
    [line] = said(findings(repo, "imports", {"shop/price.py": swap("+ RATE", "+ str(RATE)")}, CALLERS[name]))
    assert line.startswith("import: shop/rates.py cannot be loaded: TypeError")


def test_a_clean_result_does_not_outlive_an_edit_inside_a_function(repo):
    repo.propose(CALLERS["another module"], {"gatekeeper.toml": "tests.enabled = false"}, SHOP)
    assert repo.rung("smoke", use_cache=True).summary == "checked imports, the oldest Python"
    assert repo.write({"shop/price.py": swap("+ RATE", "+ str(RATE)")}).rung("smoke", use_cache=True).status == "fail"


@pytest.mark.parametrize(
    ("rule", "path", "text", "expected"),
    [
        ("lib/", "shop/lib/money.py", "", ["smoke/import"]),
        ("lib/", "shop/lib/money.py", "# Generated by a tool.\n", ["smoke/not-checked"]),
        pytest.param("build/", "build/money.py", "", ["smoke/import"], marks=pytest.mark.slow),
        pytest.param("*secret*", "shop/secret_santa.py", "", ["smoke/import"], marks=pytest.mark.slow),
        ("client/", "client/money.py", "", ["smoke/not-checked"]),
        pytest.param("local_settings.py", "shop/local_settings.py", "", ["smoke/not-checked"], marks=pytest.mark.slow),
    ],
)
def test_a_new_import_of_a_file_that_git_ignores_is_reported(repo, rule, path, text, expected):
    module = path.removesuffix(".py").replace("/", ".")
    head = {path: text, "shop/price.py": prepend(f"import {module}")}
    found = findings(repo, "imports", head, {".gitignore": f"{rule}\n"})
    assert [each.rule for each in found] == expected


def test_a_package_that_git_ignores_is_no_undeclared_dependency(repo):
    head = {"client/__init__.py": "", "shop/price.py": prepend("import client")}
    assert not findings(repo, "dependencies", head, {".gitignore": "client/\n"})
