"""The checks that read files alone: the image, the oldest Python, and the lists of variables."""

import pytest
from projects import append, swap
from smoke_samples import PYPROJECT, assert_says, change_in_memory, findings, prepend

from gatekeeper.rungs.smoke import image, listed_variables, oldest_python

PRICE = "shop/price.py"
COPIES = "FROM python\nCOPY shop/__init__.py shop/price.py \\\n  # the cart\n  shop/cart.py shop/\nCMD [\"python\", \"-m\", \"shop.cart\"]\n"  # fmt: skip
TAX = {"shop/tax.py": "RATE = 1\n", PRICE: prepend("from shop import tax")}
RATES = {"rates/eu.json": "{}", PRICE: append("RATES = open('rates/eu.json')\n")}
COMMON = {"common/tax.py": "RATE = 1\n", PRICE: prepend("from common import tax")}
BUILDER = "FROM python AS build\nWORKDIR /app\nCOPY shop shop\nCOPY common ./common\nFROM python\n"
SERVICE = {
    "docker/api/Dockerfile": "FROM python\nCOPY services/api/main.py /app/\nCMD uvicorn main:app\n",
    "services/api/main.py": "app = 1\n",
}
IMAGE_CASES = {
    "a module": ("the image of Dockerfile lacks shop/tax.py, although shop/price.py imports it", TAX, COPIES),
    "an import in a function": ("lacks shop/tax.py", TAX | {PRICE: append("def tax():\n    from . import tax\n")}, COPIES),
    "a Django app": ("lacks loans/__init__.py", {"loans/__init__.py": "", PRICE: append("INSTALLED_APPS = ['loans']\n")}, COPIES),
    "copied by a pattern": (None, TAX, "FROM python\nCOPY shop/*.py shop/\n"),
    "copied whole": (None, TAX, "FROM python\nCOPY --chown=app . .\n"),
    "copied in an earlier stage": (None, TAX, "FROM python AS build\nCOPY . .\n" + COPIES + "COPY --from=build /venv /venv\n"),
    "left in an earlier stage": ("lacks common/tax.py", COMMON, BUILDER + "COPY --from=build /app/shop shop\n"),
    "taken from it with the rest": (None, COMMON, BUILDER + "COPY --from=build /app /app\n"),
    "an earlier stage that is not used": ("lacks shop/tax.py", TAX, "FROM python AS test\nCOPY . .\n" + COPIES),
    "mounted while it is installed": (None, TAX, COPIES + "RUN --mount=type=bind,target=/src pip install /src\n"),
    "named by a variable": (None, TAX, COPIES + "COPY ${PART}/ ./\n"),
    "an optional import": (None, TAX | {PRICE: prepend("try:\n    from shop import tax\nexcept ImportError:\n    pass")}, COPIES),
    "missing before": (None, {PRICE: append("A = 1\n")}, COPIES, TAX),
    "ignored": ("lacks shop/tax.py", TAX, "FROM python\nCOPY . .\n", {".dockerignore": "**/t*.py\r\n"}),
    "ignored, and let in again": (None, TAX, "FROM python\nCOPY . .\n", {".dockerignore": "*\n!shop\n"}),
    "a data file": ("lacks rates/eu.json, although shop/price.py reads it", RATES, COPIES),
    "a data file that may be missing": (None, RATES | {PRICE: append("os.path.exists('rates/eu.json') and open('rates/eu.json')\n")}, COPIES),
    "a copied file is gone": ("copies shop/cart.py, which is gone", {"shop/cart.py": None}, COPIES),
    "a script that the image does not run": (None, {"scripts/seed.py": "from shop import cli\n"}, COPIES + "COPY scripts scripts\n"),
}  # fmt: skip


@pytest.mark.parametrize("name", IMAGE_CASES)
def test_an_image_must_have_what_its_code_needs(name):
    words, head, dockerfile, *base = IMAGE_CASES[name]
    change = change_in_memory(head, {"Dockerfile": dockerfile, **dict(*base)})
    assert_says(list(image.findings(change, "Dockerfile", was_read=lambda _: False)), words)


def test_a_dockerfile_in_a_folder_is_built_from_where_its_sources_are():
    change = change_in_memory({"services/api/main.py": prepend("import limits"), "services/api/limits.py": "A = 1\n"}, SERVICE)  # fmt: skip
    assert_says(list(image.findings(change, "docker/api/Dockerfile", lambda _: False)), "lacks services/api/limits.py")


@pytest.mark.parametrize(("moved", "words"), [(["Dockerfile", "a.py"], None), (["Dockerfile"], "copies a.py, which is gone")])  # fmt: skip
def test_a_dockerfile_may_move_with_the_files_that_it_copies(moved, words):
    files = {"Dockerfile": "FROM python\nCOPY a.py .\n", "a.py": "A = 1\n"}
    base = {f"old/{name}": text for name, text in files.items()}
    change = change_in_memory(dict.fromkeys(base) | {f"new/{name}": files[name] for name in moved}, base)
    change.old_path = lambda path: path.replace("new/", "old/")
    assert_says(list(image.findings(change, "new/Dockerfile", lambda _: False)), words)


@pytest.mark.parametrize("was_read", [True, False])
def test_an_old_data_file_counts_once_the_tests_show_that_it_is_read(was_read):
    change = change_in_memory({PRICE: RATES[PRICE]}, {"Dockerfile": COPIES, "rates/eu.json": "{}"})
    assert_says(list(image.findings(change, "Dockerfile", lambda _: was_read)), "lacks rates/eu.json" if was_read else None)  # fmt: skip


UTC = "from datetime import UTC\n"
PYTHON_CASES = {
    "an import": ("Python 3.10, which lacks `datetime.UTC` (new in 3.11)", ">=3.10", UTC),
    "an attribute in a function": ("`asyncio.timeout`", ">=3.10,<4", "import asyncio\ndef wait():\n    asyncio.timeout(1)\n"),
    "a parameter": ("`zip(strict)`", "~=3.9", "zip([], [], strict=True)\n"),
    "a statement": ("pattern matching", ">= 3.9.2", "match RATE:\n    case 1: pass\n"),
    "a union that is evaluated": ("`X | Y`", ">=3.9", "def net(cents: int | None): pass\n"),
    "a union that is not": (None, ">=3.9", "from __future__ import annotations\ndef net(cents: int | None): pass\n"),
    "new enough": (None, ">=3.11", UTC),
    "no lower bound": (None, "", UTC),
    "behind a test of the version": (None, ">=3.10", "import sys\nif sys.version_info >= (3, 11):\n    import tomllib\nelse:\n    import tomli as tomllib\ntomllib.loads('')\n"),
    "with a fallback": (None, ">=3.10", "try:\n    from typing import Self\nexcept ImportError:\n    Self = None\n"),
    "a backport of a built-in": (None, ">=3.10", "import sys\nif sys.version_info < (3, 11):\n    from exceptiongroup import ExceptionGroup\nExceptionGroup('', [])\n"),
    "after an early return": (None, ">=3.10", "import sys\ndef load():\n    if sys.version_info < (3, 11):\n        return None\n    import tomllib\n"),
    "the base needs that version already": (None, ">=3.10", UTC, {"shop/old.py": "import tomllib\n"}),
    "the base needs a lesser one": ("`itertools.batched`", ">=3.10", "from itertools import batched\n", {"shop/old.py": "import tomllib\n"}),
}  # fmt: skip


@pytest.mark.parametrize("name", PYTHON_CASES)
def test_new_code_must_run_on_the_oldest_declared_python(name):
    words, declared, code, *base = PYTHON_CASES[name]
    change = change_in_memory({"shop/new.py": code}, {PYPROJECT: swap(">=3.11", declared), **dict(*base)})
    assert_says(oldest_python.check(change), words)


def test_declaring_an_older_python_puts_old_code_in_doubt_but_no_script():
    files = {PRICE: prepend(UTC), "scripts/release.py": UTC}
    assert_says(oldest_python.check(change_in_memory({PYPROJECT: swap("3.11", "3.10")}, files)), "`datetime.UTC`")


CONFIG = "shop/config.py"
READS = {CONFIG: "import os\nKEY = os.environ['SHOP_KEY']\nPORT = os.getenv('SHOP_PORT', 80)\n"}
EXAMPLE, COMPOSE = {".env.example": "SHOP_PORT=80\n"}, {"compose.yaml": "environment: [SHOP_KEY]\n"}
REQUIRED = "os.environ['SHOP_BANK']\n"
SETTINGS = "class Settings(BaseSettings):\n    model_config = SettingsConfigDict(env_prefix='shop_')\n    bank: str"
VARIABLE_CASES = {
    "an example": ("requires SHOP_BANK, which is missing from the list of variables in .env.example", REQUIRED, EXAMPLE),
    "a deployment": ("compose.yaml", REQUIRED, COMPOSE),
    "listed": (None, REQUIRED, {".env.example": "SHOP_PORT=80\n# SHOP_BANK=\n"}),
    "no list at all": (None, REQUIRED, {"compose.yaml": "image: shop\n"}),
    "a raise if it is empty": ("SHOP_BANK", "bank = os.getenv('SHOP_BANK')\nif not bank:\n    raise SystemExit\n", EXAMPLE),
    "a setting with a prefix": ("SHOP_BANK", SETTINGS + "\n", EXAMPLE),
    "a setting with a default": (None, SETTINGS + " = ''\n", EXAMPLE),
    "optional": (None, "os.environ.get('SHOP_BANK')\n", EXAMPLE),
    "only for one feature": (None, f"if PORT == 443:\n    {REQUIRED}", EXAMPLE),
    "after an early return": (None, f"def pay():\n    if not os.getenv('SHOP_BANK'):\n        return\n    {REQUIRED}", EXAMPLE),
    "set by the platform": (None, "os.environ['HOME']\n", EXAMPLE),
    "only moved": (None, REQUIRED, EXAMPLE | {"shop/pay.py": f"import os\n{REQUIRED}"}),
    "one of two deployments": ("in live.yaml", REQUIRED, {"live.yaml": "SHOP_KEY: a\n", "stage.yaml": "SHOP_KEY: a\nSHOP_BANK: b\n"}),
    "in a file for secrets": (None, REQUIRED, {"settings.yaml": "SHOP_KEY: a\n", "secrets.yaml": "SHOP_BANK: b\n"}),
    "through env_file": (None, REQUIRED, {"compose.yaml": "env_file: .env\nSHOP_KEY: a\n", ".env.example": "SHOP_BANK=\n"}),
    "a job that runs the tests": (None, REQUIRED, {".github/workflows/main.yml": "env: {SHOP_KEY: a}\nrun: pytest\n"}),
}  # fmt: skip


@pytest.mark.parametrize("name", VARIABLE_CASES)
def test_a_newly_required_variable_must_be_listed_with_the_older_ones(name):
    words, code, lists = VARIABLE_CASES[name]
    assert_says(listed_variables.check(change_in_memory({CONFIG: append(code)}, READS | lists)), words)


@pytest.mark.parametrize(("head", "words"), [(TAX, "lacks shop/tax.py"), ({PRICE: swap("20", "21")}, None)])
def test_the_image_is_looked_at_only_if_files_imports_or_paths_change(repo, head, words):
    found = findings(repo, "the image", head, {"Dockerfile": COPIES})
    assert_says(found, words)
    assert (found is None) == (words is None)
