"""The wheel and the public API. The samples are built with poetry-core, which is installed, or from an index on loopback."""

import os
import re
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from projects import append, swap
from servers import answering_seven, needs_supervisor
from smoke_samples import PYPROJECT, SHOP, change_in_memory, findings, prepend, said, slow_except

from gatekeeper.rungs.smoke import public_api, wheel
from gatekeeper.rungs.smoke.subject import CannotCheck
from gatekeeper.rungs.smoke.wheel_build import Build
from gatekeeper.rungs.smoke.wheel_contents import WheelContents

BUILT = {
    PYPROJECT: append("""
        [build-system]
        requires = ["poetry-core"]
        build-backend = "poetry.core.masonry.api"

        [tool.poetry]
        packages = [{include = "shop/*.py"}]
    """)
}
EVERYTHING = {PYPROJECT: swap("shop/*.py", "shop")}
SUBPACKAGE = {"shop/tax/__init__.py": "", "shop/tax/rates.py": "VAT = 20\n"}
DATA = {"shop/rates.json": "{}"}
WHEEL_CASES = {
    "a new subpackage": ("not-shipped: the wheel lacks shop/tax/__init__.py, shop/tax/rates.py", SUBPACKAGE),
    "a module beside the package": ("shop/price.py imports it", {"units.py": "", "shop/price.py": prepend("import units")}),
    "data that was read": ("the source reads it", DATA, ["shop/rates.json"]),
    "data that is named": ("shop/price.py names it", {**DATA, "shop/price.py": prepend("FILE = 'rates.json'")}),
    "data outside the package": ("lacks rates.json", {"rates.json": "{}", "shop/price.py": prepend("FILE = __file__ + '/../../rates.json'")}, ["rates.json"]),
    "settings that drop a module": ("lacks shop/price.py", {PYPROJECT: swap("shop/*.py", "shop/[_c]*.py")}),
    "a build that fails": ("build: the wheel no longer builds", {PYPROJECT: swap("shop/*.py", "store")}),
    "a word that suggests a compiler": ("lacks shop/tax", {**SUBPACKAGE, "setup.py": "# no cython needed\n"}),
    "in a project that requires another uv": ("lacks shop/tax", {**SUBPACKAGE, "uv.toml": 'required-version = "==0.4.0"\n'}),
    "all of it shipped": (None, {**SUBPACKAGE, **DATA, **EVERYTHING}, ["shop/rates.json"]),
    "a tool beside the package": (None, {"release.py": "import shop\n"}),
    "an input that a test chose": (None, {"samples/order.json": "{}"}, ["samples/order.json"]),
}  # fmt: skip


def made_up_build(side):
    """What poetry-core makes of the samples' settings."""
    [include] = side.setting("tool.poetry.packages")
    pattern = include["include"].replace("*", "[^/]*") + "($|/)"
    sizes = {path: len(side.tree.read(path)) for path in side.tree.files if re.match(pattern, path)}
    return Build(sizes) if sizes else Build({}, "ValueError: no files")


def decided(head, base=BUILT, read=(), build=made_up_build):
    change = change_in_memory(head, base)
    contents = WheelContents(change, was_read=lambda path: path in read)
    return said(wheel.Comparison(change, contents, build).findings() if contents.in_doubt() else [])


@pytest.mark.parametrize("name", WHEEL_CASES)
def test_the_wheel_has_what_its_code_needs(name):
    words, head, *read = WHEEL_CASES[name]
    lines = decided(head, BUILT, *read)
    assert [words in line for line in lines] == [True] if words else lines == [], lines


@pytest.mark.parametrize("name", slow_except(WHEEL_CASES, "a build that fails"))
def test_a_real_wheel_has_what_its_code_needs(repo, name):
    words, head, *read = WHEEL_CASES[name]
    lines = said(findings(repo, "the wheel", head, BUILT, SHOP, *read))
    assert [words in line for line in lines] == [True] if words else lines == [], lines


def test_a_wheel_that_builds_on_neither_side_cannot_be_checked():
    with pytest.raises(CannotCheck, match="cannot be built here: ValueError: no compiler"):
        decided(SUBPACKAGE, build=lambda side: Build({}, "ValueError: no compiler"))


def test_a_wheel_that_already_lacked_such_files_cannot_be_checked():
    base = {**BUILT, "shop/old.json": "{}", "shop/price.py": prepend("OLD = 'old.json'")}
    with pytest.raises(CannotCheck, match=r"lacks shop/rates\.json, but it already lacked shop/old\.json"):
        decided({**DATA, "shop/price.py": prepend("FILE = 'rates.json'")}, base)


def test_a_module_beside_shipped_ones_needs_no_build(repo):
    assert findings(repo, "the wheel", {"shop/tax.py": "VAT = 20\n"}, BUILT) is None


def test_a_build_leaves_the_checkouts_ignored_folders_alone(repo):
    kept = {"out/shop.egg-info/PKG-INFO": "mine", "build/lib/a.txt": "mine"}
    repo.write({".gitignore": "out/\nbuild/\n", **kept})
    assert findings(repo, "the wheel", {**SUBPACKAGE, **EVERYTHING}, BUILT) == []
    assert [(repo.root / path).read_text() for path in kept] == ["mine", "mine"]


def test_a_file_that_the_tests_made_the_source_read_is_looked_for_in_the_wheel(repo):
    reads = "import pathlib\nRATES = [file.read_text() for file in pathlib.Path(__file__).parent.glob('*.json')]"
    head = {**DATA, "shop/price.py": prepend(reads), "tests/test_it.py": "import shop.price\ndef test_it(): pass\n"}
    assert said(repo.propose(head, BUILT, SHOP).rung("smoke").findings) == [
        "not-shipped: the wheel lacks shop/rates.json, although the source reads it when the tests run"
    ]


def test_settings_of_an_odd_shape_are_left_to_their_own_tools(repo):
    odd = {PYPROJECT: swap("version =", "dynamic = 3\nversion ="), "setup.cfg": "[[[", "shop/a.py": "import yaml\n"}
    result = repo.propose(odd, {**BUILT, "gatekeeper.toml": "tests.enabled = false"}, SHOP).rung("smoke")
    assert "smoke/undeclared-dependency" in {found.rule for found in result.findings}


API_CASES = {
    "shop.price.gross is removed": {"shop/price.py": swap("def gross", "def with_tax")},
    "shop.price.gross now requires `rate`": {"shop/price.py": swap("(cents)", "(cents, rate)")},
    "shop.cart is removed": {"shop/cart.py": None},
    "an optional parameter": {"shop/price.py": swap("(cents)", "(cents, rate=1)")},
    "moved, and still exported": {"shop/price.py": "from ._tax import *\n__all__ = ['RATE', 'gross']\n", "shop/_tax.py": SHOP["shop/price.py"]},
}  # fmt: skip


@pytest.mark.parametrize("name", API_CASES)
def test_a_change_that_breaks_callers_is_listed(tmp_path, name):
    change = change_in_memory(API_CASES[name])
    expected = [f"breaking-change: {name}"] if name.startswith("shop.") else []
    assert said(public_api.findings(change, public_api.modules_in_doubt(change), tmp_path)) == expected


def test_a_removed_function_is_listed_in_a_real_repository(repo):
    found = findings(repo, "the public API", API_CASES["shop.price.gross is removed"])
    assert [(each.rule, each.path) for each in found] == [("smoke/breaking-change", "shop/price.py")]


BACKEND = """
import glob, os, socket, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    socket.socket().connect_ex(("127.0.0.1", int(os.environ["PORT"])))
    with zipfile.ZipFile(f"{folder}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n")
        for path in glob.glob(open("MANIFEST.in").read().strip()):
            wheel.write(path)
    return "shop-1-py3-none-any.whl"
"""


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A package index on loopback, which has only a build backend."""
    (folder := tmp_path / "index/tiny-backend").mkdir(parents=True)
    with zipfile.ZipFile(folder / "tiny_backend-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny_backend.py", BACKEND)
        wheel.writestr("tiny_backend-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny-backend\nVersion: 1\n")
        wheel.writestr(
            "tiny_backend-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny_backend-1.dist-info/RECORD", "")
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        yield
        server.shutdown()


@needs_supervisor
@pytest.mark.parametrize(
    ("shipped", "expected"),
    [
        pytest.param("shop/*", [], marks=pytest.mark.slow),
        ("store/*", ["not-shipped: the wheel no longer has any of the project's code"]),
    ],
)
def test_the_backend_is_fetched_and_the_build_reaches_no_service(repo, index, monkeypatch, shipped, expected):
    system = '\n[build-system]\nrequires = ["tiny-backend"]\nbuild-backend = "tiny_backend"\n'
    base = {PYPROJECT: append(system), "MANIFEST.in": "shop/*.py\n"}
    with answering_seven() as (port, received):
        monkeypatch.setenv("PORT", str(port))
        assert said(findings(repo, "the wheel", {"MANIFEST.in": shipped}, base)) == expected
        assert received == []


def test_a_new_backend_that_cannot_be_fetched_is_held(repo, index):
    head = {PYPROJECT: swap('["poetry-core"]', '["poetry-core", "no-such-backend"]')}
    assert [each.rule for each in findings(repo, "the wheel", head, BUILT)] == ["smoke/new-requirement"]


def test_a_function_that_is_defined_under_a_condition_is_public_too(tmp_path):
    module = "import sys\nif sys.version_info > (3,):\n    def gross({}):\n        return 1\n".format
    change = change_in_memory({"shop/tax.py": module("net")}, {"shop/tax.py": module("net, rate")})
    assert public_api.modules_in_doubt(change) == ["shop.tax"]
