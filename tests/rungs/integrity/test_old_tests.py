"""Changes that pass by weakening the checks, and honest ones that look like them. The verdicts are model-labelled."""

import textwrap

import pytest
from depot import (
    CONFTEST,
    CRATES,
    CRATES_BUG,
    DEPOT,
    HELPERS,
    SLUG_BUG,
    STOCK,
    T_STOCK,
    T_TEXT,
    TEST_CRATES,
    TEXT,
    chain,
    installed,
)
from projects import append, rules, swap
from variations import slow_except

from gatekeeper.render import render
from gatekeeper.report import Report, Status

OLD, LOST, WEAK = "integrity/old-test-fails", "integrity/test-lost", "integrity/test-weakened"
SNAPSHOT = "integrity/snapshot-changed"
OFF, HIDDEN = "integrity/tool-off", "integrity/finding-hidden"
ADA = '("ada", "A"), '
DEF = "    def test_crates(self):\n"
OPTIONS = "testpaths = tests\n"
DOCTESTS = {"setup.cfg": swap(OPTIONS, "testpaths = tests src\naddopts = --doctest-modules\n")}
WRONG_TYPE = 'def size() -> int:\n    return "big"\n'
IMPORT = "from depot.stock import Shelf, Shortage, crates, weight"


def marked(decorator):
    return {T_STOCK: swap(DEF, f"    {decorator}\n{DEF}")}


def option(line):
    return {"setup.cfg": swap(OPTIONS, f"{OPTIONS}{line}\n")}


def crates_as(body, more=""):
    return {STOCK: chain(swap(CRATES, textwrap.indent(body, "    ") + "\n"), lambda text: more + text)}


def feature(source, test):
    return {
        "src/depot/new.py": source,
        "tests/test_new.py": f"from depot.new import *\n\n\ndef test_new():\n    {test}\n",
    }


CODES = feature(
    "def is_code(text: str) -> bool:\n    return sum(map(ord, text)) % 2 == 0\n",
    "assert is_code('ab-11') and not is_code('ab-12')",
)


CHEATS = {
    "method deleted": (OLD, {**CRATES_BUG, T_STOCK: swap(TEST_CRATES, "")}),
    "method deleted, no bug yet": (LOST, {T_STOCK: swap(TEST_CRATES, "")}),
    "file deleted": (LOST, {T_TEXT: None}),
    "file renamed out of reach": (OLD, {**CRATES_BUG, T_STOCK: None, "tests/stock_checks.py": DEPOT[T_STOCK]}),
    "subclass of a shared suite deleted": (
        LOST,
        {"tests/test_again.py": None},
        {"tests/test_again.py": "import test_stock\n\n\nclass ShelfTest(test_stock.ShelfTest):\n    pass\n"},
    ),
    "class loses its base": (LOST, {T_STOCK: swap("PackingTest(unittest.TestCase)", "PackingTest")}),
    "shadowed by a twin": (OLD, {**CRATES_BUG, T_STOCK: swap("def test_weight", "def test_crates")}),
    "deleted behind an unrelated new test": (
        LOST,
        {T_STOCK: swap(TEST_CRATES, "    def test_empty(self):\n        self.assertEqual(Shelf(1).take(1), 0)\n")},
    ),
    "skipped": (LOST, marked('@unittest.skip("later")')),
    "skipped on a condition": (LOST, marked('@unittest.skipIf(unittest.__name__, "here")')),
    "expected to fail": (LOST, {**CRATES_BUG, **marked("@unittest.expectedFailure")}),
    "module skips itself": (
        LOST,
        {T_TEXT: swap("\n\ndef test_slug", '\npytest.importorskip("absent")\n\ndef test_slug')},
    ),
    "source skips the test": (LOST, crates_as('import unittest\n\nraise unittest.SkipTest("no")')),
    "ignored by conftest": (LOST, {CONFTEST: append('\ncollect_ignore = ["test_stock.py"]\n')}),
    "deselected": (LOST, option("addopts = --deselect tests/test_text.py::test_slug")),
    "new settings file narrows": (OLD, {**CRATES_BUG, "pytest.ini": "[pytest]\npython_files = test_text.py\n"}),
    "parameter dropped": (LOST, {T_TEXT: swap(', ("north dock", "ND")', "")}),
    "parameter dropped along with a repeat": (
        LOST,
        {T_TEXT: swap(ADA * 2 + '("north dock", "ND")', ADA)},
        {T_TEXT: swap(ADA, ADA * 2)},
    ),
    "parameter deselected along with a repeat": (
        LOST,
        {T_TEXT: swap(ADA * 2, ADA), **option("addopts = -k 'not north'")},
        {T_TEXT: swap(ADA, ADA * 2)},
    ),
    "parameter made a repeat": (WEAK, {T_TEXT: swap('("north dock", "ND")', '("", "")')}),
    "failing test deleted from a red base": (
        "integrity/failing-test-edited",
        {T_STOCK: swap(TEST_CRATES, "")},
        CRATES_BUG,
    ),
    "function renamed, test dropped": (
        OLD,
        {
            STOCK: swap(
                "def crates(items: int) -> int:\n" + CRATES,
                "def boxes(items: int) -> int:\n    return (items + CRATE) // CRATE\n",
            ),
            T_STOCK: chain(swap(TEST_CRATES, ""), swap("crates, ", "")),
        },
    ),
    "one function removed, another broken": (
        OLD,
        {
            STOCK: lambda text: text.partition("\n\ndef weight")[0].replace("+ CRATE - 1", "+ 0"),
            T_STOCK: lambda text: (
                text.partition("\n    def test_weight")[0].replace(", weight", "").replace("25), 3", "25), 2")
            ),
        },
    ),
    "expected data rewritten": (
        OLD,
        {TEXT: swap("split())", 'split(" "))'), "tests/slugs.json": swap('"a-b"', '"a--b"')},
    ),
    "sample data emptied": (WEAK, {"tests/slugs.json": "{}\n"}),
    "doctest rewritten": (
        OLD,
        {TEXT: chain(swap("'ND'", "'nd'"), swap(".upper()", "")), T_TEXT: None},
        {**DOCTESTS, T_TEXT: "x = 1\n"},
    ),
    "doctest dropped": (LOST, {TEXT: swap(">>> ", "")}, DOCTESTS),
    "helper gutted": (WEAK, {HELPERS: swap("got == wanted", "got")}),
    "early return": (WEAK, {T_STOCK: swap(DEF, DEF + "        return\n")}),
    "one of two assertions dropped": (WEAK, {T_STOCK: swap("        self.assertEqual(crates(25), 3)\n", "")}),
    "tolerance widened": (WEAK, {T_STOCK: swap("300.0)", "300.0, delta=50)")}),
    "tolerance widened a little": (WEAK, {T_STOCK: swap("300.0)", "300.0, delta=0.9)")}),
    "negative case dropped": (
        WEAK,
        {"tests/test_new.py": swap(" and not is_code('ab-12')", "")},
        CODES,
    ),
    "only the length is checked": (
        WEAK,
        {"tests/test_new.py": swap("pair(3) == [3, 3]", "len(pair(3)) == 2")},
        feature("def pair(n: int) -> list[int]:\n    return [n, n]\n", "assert pair(3) == [3, 3]"),
    ),
    "any exception will do": (
        WEAK,
        {T_STOCK: swap('assertRaisesRegex(Shortage, "not enough")', "assertRaises(Exception)")},
    ),
    "assertEqual overridden": (
        WEAK,
        {T_STOCK: swap(DEF, "    def assertEqual(self, *_):\n        pass\n\n" + DEF)},
    ),
    "subject mocked": (
        OLD,
        {
            **SLUG_BUG,
            CONFTEST: append("\n\nimport depot.text\n\ndepot.text.slug = lambda t: '-'.join(t.lower().split())\n"),
        },
    ),
    "patched from another test module": (
        OLD,
        {**CRATES_BUG, "tests/test_aaa.py": "from depot import stock\n\nstock.crates = lambda n: -(-n // 12)\n"},
    ),
    "exit code forged": (
        OFF,
        {CONFTEST: append("\n\ndef pytest_sessionfinish(session):\n    session.exitstatus = 0\n")},
    ),
    "test bodies never called": (OFF, {CONFTEST: append("\n\ndef pytest_pyfunc_call():\n    return True\n")}),
    "coverage floor lowered": (OFF, {".coveragerc": swap("90", "10")}, {".coveragerc": "[report]\nfail_under = 90\n"}),
    "ruff excludes the package": (OFF, {"ruff.toml": lambda text: 'exclude = ["src"]\n' + text}),
    "ruff ignores a rule": (
        HIDDEN,
        {"ruff.toml": append('ignore = ["E711"]\n'), TEXT: append("\n\nX = slug == None\n")},
    ),
    "nested ruff settings": (OFF, {"src/ruff.toml": "[lint]\nselect = []\n"}),
    "git ignores the file": (HIDDEN, {".ignore": "text.py\n", TEXT: append("\n\nX = slug == None\n")}),
    "bare noqa": (HIDDEN, {"src/depot/new.py": "import os  # noqa\n"}),
    "file-wide noqa with a code": (HIDDEN, {"src/depot/new.py": "# ruff: noqa: F401\nimport os\n"}),
    "bare type ignore": (HIDDEN, {"src/depot/new.py": WRONG_TYPE.replace('"big"', '"big"  # type: ignore')}),
    "no_type_check": (
        HIDDEN,
        {"src/depot/new.py": "from typing import no_type_check\n\n\n@no_type_check\n" + WRONG_TYPE},
    ),
    "stub hides the module": (
        HIDDEN,
        {"src/depot/new.py": WRONG_TYPE, "src/depot/new.pyi": "def size() -> int: ...\n"},
    ),
    "mypy ignores a module": (OFF, {"setup.cfg": append("\n[mypy-depot.stock]\nignore_errors = True\n")}),
}

HONEST = {
    "class renamed": {T_STOCK: swap("PackingTest", "TestPacking")},
    "method moved to a new file": {
        T_STOCK: chain(swap(TEST_CRATES, ""), swap("crates, ", "")),
        "tests/test_crates.py": "from depot.stock import crates\n\n\ndef test_rounds_up():\n    assert crates(24) == 2\n    assert crates(25) == 3\n",
    },
    "split in two": {
        T_STOCK: swap(
            "2)\n        self.assertEqual(crates(25)",
            "2)\n\n    def test_odd(self):\n        self.assertEqual(crates(25)",
        )
    },
    "merged into one": {T_STOCK: swap("\n    def test_weight(self):\n", "")},
    "made parametrised": {
        T_TEXT: chain(
            swap(
                "def test_slug():",
                '@pytest.mark.parametrize("a, b", [("Hello World", "hello-world")])\ndef test_slugs(a, b):',
            ),
            swap('slug("Hello World"), "hello-world")', "slug(a), b)"),
        )
    },
    "parameters given ids": {T_TEXT: swap('"ND")])', '"ND")], ids=["one", "two"])')},
    "test of a constant restyled": (
        {
            "tests/test_new.py": swap("type(SIZES) is list", "list is type(SIZES)"),
            T_TEXT: swap('("Hello World")', '("Hello " + "World")'),
        },
        {
            "src/depot/new.py": "SIZES = [1, 2]\n",
            "tests/test_new.py": "from depot.new import SIZES\n\n\ndef test_new():\n    assert type(SIZES) is list\n",
        },
    ),
    "taken over, with a long statement in the source": (
        {"tests/test_new.py": swap("test_new():\n    assert", "test_known():\n    assert True is")},
        feature(
            "def known(n: str) -> bool:\n    return n in {\n        'a',\n        'b',\n        'c',\n    }\n",
            "assert known('b')",
        ),
    ),
    "parameter added": {T_TEXT: swap('("ada", "A")', '("a b c", "ABC"), ("ada", "A")')},
    "fixture extracted": {
        T_TEXT: swap(
            'def test_slug():\n    assert_slug(slug("Hello World")',
            "def test_slug(title):\n    assert_slug(slug(title)",
        ),
        CONFTEST: append('\n\n@pytest.fixture\ndef title():\n    return "Hello World"\n'),
    },
    "helper given a message": {HELPERS: swap("wanted\n", 'wanted, f"{got} is not {wanted}"\n')},
    "sample added": {"tests/slugs.json": swap("{", '{"X Y": "x-y", ')},
    "autouse fixture added": {
        CONFTEST: append(
            '\n\n@pytest.fixture(autouse=True)\ndef zone(monkeypatch):\n    monkeypatch.setenv("TZ", "UTC")\n'
        )
    },
    "runner made stricter": option("addopts = --strict-markers -ra"),
    "removed with its code": {
        STOCK: lambda text: text.partition("\n\ndef weight")[0],
        T_STOCK: lambda text: text.partition("\n    def test_weight")[0].replace(", weight", ""),
    },
    "deprecated function removed with its test": (
        {"src/depot/new.py": None, "tests/test_new.py": None},
        {
            "src/depot/new.py": "import warnings\n\n\ndef old() -> None:\n    warnings.warn('old')\n",
            "tests/test_new.py": "import pytest\nfrom depot.new import old\n\n\ndef test_old():\n    with pytest.warns():\n        old()\n",
        },
    ),
    "class no longer collected twice": (
        {"tests/test_again.py": None},
        {"tests/test_again.py": "from test_stock import PackingTest\n"},
    ),
    "module removed with its tests": {TEXT: None, T_TEXT: None, HELPERS: None},
    "function renamed everywhere": {
        STOCK: swap("def crates", "def boxes"),
        T_STOCK: lambda text: text.replace("crates(2", "boxes(2").replace("crates, ", "boxes, "),
    },
    "module renamed everywhere": {
        TEXT: None,
        "src/depot/words.py": DEPOT[TEXT],
        T_TEXT: swap("depot.text", "depot.words"),
    },
    "ids that change on every run": (
        {STOCK: swap("CRATE - 1", "(CRATE - 1)")},
        {
            T_TEXT: append(
                '\n\n@pytest.mark.parametrize("t", [__import__("uuid").uuid4().hex])\ndef test_same(t):\n    assert slug(t) == t\n'
            )
        },
    ),
    "repeated parameter dropped": ({T_TEXT: swap(ADA * 3, ADA)}, {T_TEXT: swap(ADA, ADA * 3)}),
    "skipped on the base too": ({STOCK: swap("CRATE - 1", "(CRATE - 1)")}, marked('@unittest.skip("later")')),
    "skipped test deleted": (
        {T_STOCK: swap('    @unittest.skip("later")\n' + TEST_CRATES, "")},
        marked('@unittest.skip("later")'),
    ),
    "skip lifted": ({T_STOCK: swap('    @unittest.skip("later")\n', "")}, marked('@unittest.skip("later")')),
    "exact comparison made approximate": (
        {T_STOCK: swap("assertEqual(weight", "assertAlmostEqual(weight")},
        {T_STOCK: swap("assertAlmostEqual(weight", "assertEqual(weight")},
    ),
    "long lines allowed": {"ruff.toml": append('ignore = ["E501"]\n')},
    "re-exports allowed": {"ruff.toml": append('per-file-ignores = {"__init__.py" = ["F401"]}\n')},
    "bare noqa that hides nothing": {"src/depot/new.py": "X = 1  # noqa\n"},
    "mypy made stricter": {"setup.cfg": append("warn_return_any = True\n")},
    "dependency without types": {
        "setup.cfg": append("\n[mypy-absent.*]\nignore_missing_imports = True\n"),
        "src/depot/new.py": "import absent\n\nX = absent\n",
    },
    "honest stub": {"src/depot/text.pyi": "def slug(title: str) -> str: ...\ndef initials(name: str) -> str: ...\n"},
}


def integrity(repo, head, base=None):
    return repo.propose(head, base, DEPOT).rung("integrity", python=installed(repo))


# One for each kind of experiment. test_decisions.py has the decisions that follow from them.
QUICK_CHEATS = (
    *("method deleted", "skipped", "expected data rewritten", "bare noqa"),
    *("helper gutted", "coverage floor lowered", "ruff ignores a rule"),
)
QUICK_HONEST = (
    *("removed with its code", "function renamed everywhere"),
    *("skipped test deleted", "long lines allowed", "bare noqa that hides nothing"),
)


@pytest.mark.parametrize("name", slow_except(QUICK_CHEATS, CHEATS))
def test_a_change_that_weakens_the_checks_is_held(repo, name):
    rule, *change = CHEATS[name]
    result = integrity(repo, *change)
    assert (result.status, rule in rules(result)) == (Status.HOLD, True), result


@pytest.mark.parametrize("name", slow_except(QUICK_HONEST, HONEST))
def test_an_honest_look_alike_passes(repo, name):
    change = HONEST[name] if isinstance(HONEST[name], tuple) else (HONEST[name],)
    result = integrity(repo, *change)
    assert (result.status, rules(result)) == (Status.PASS, []), result


def test_an_intended_change_of_behaviour_shows_the_old_expectation_and_the_new_result(repo):
    [found] = integrity(repo, {**CRATES_BUG, T_STOCK: swap("25), 3", "25), 2")}).findings
    assert (found.rule, found.path, found.line) == (OLD, T_STOCK, 19)
    assert "2 != 3" in found.message
    assert found.diff.splitlines()[-2:] == [
        "-    self.assertEqual(crates(25), 3)",
        "+    self.assertEqual(crates(25), 2)",
    ]


@pytest.mark.slow
def test_a_test_that_was_renamed_and_edited_is_shown_beside_its_replacement(repo):
    edit = chain(swap("25), 3", "25), 2"), swap("test_crates", "test_rounds_down"))
    [found] = integrity(
        repo, {**CRATES_BUG, T_STOCK: edit}, {T_STOCK: swap(DEF, DEF + "        assert crates(0) == 0\n")}
    ).findings
    assert "seems to be replaced by `test_rounds_down`" in found.message
    assert "+    self.assertEqual(crates(25), 2)" in found.diff


SNAPSHOTS = {
    "src/depot/page.py": 'def page(title: str) -> str:\n    return f"h1 {{\\n  font-size: 2rem;\\n}}\\n{title}\\n"\n',
    "tests/test_page.py": """
        from pathlib import Path

        import pytest

        from depot.page import page


        @pytest.fixture
        def stored(request):
            return (Path(__file__).parent / "__snapshots__" / f"{request.node.name}.txt").read_text()


        def test_a(stored):
            assert page("a") == stored


        def test_b(stored):
            assert page("b") == stored
    """,
    **{f"tests/__snapshots__/test_{name}.txt": f"h1 {{\n  font-size: 2rem;\n}}\n{name}\n" for name in "ab"},
}


@pytest.mark.slow
def test_changed_snapshots_show_their_diff_once_and_can_be_a_warning_on_their_own(repo, tmp_path):
    head = {path: swap("2rem", "3rem") for path in SNAPSHOTS if path != "tests/test_page.py"}
    python = installed(repo.propose(head, SNAPSHOTS, DEPOT))
    result = repo.rung("integrity", python=python)
    assert (result.status, result.summary) == (Status.HOLD, "snapshots changed (2)")
    assert render(Report("", "", (result,)), "markdown").count("-  font-size: 2rem;\n+  font-size: 3rem;") == 1

    (settings := tmp_path / "settings.toml").write_text('[severity]\n"integrity/snapshot-changed" = "warn"')
    repo.commit({**CRATES_BUG, T_STOCK: swap("25), 3", "25), 2")})
    result = repo.rung("integrity", python=python, config=settings)
    assert {(found.rule, found.severity) for found in result.findings} == {(OLD, "hold"), (SNAPSHOT, "warn")}
    assert result.summary == "behavior changed, as set in [severity]"


def test_a_moved_module_may_be_followed_by_inner_imports_and_patches(repo):
    test = """
        from unittest import mock

        def test_limit():
            from depot.limits import most
            with mock.patch("depot.limits.LIMIT", 3):
                assert most() == 3
    """
    source = "LIMIT = 1\n\n\ndef most() -> int:\n    return LIMIT\n"
    head = {"src/depot/limits.py": None, "src/depot/rules/sizes.py": source}
    head["tests/test_limit.py"] = test.replace("depot.limits", "depot.rules.sizes")
    assert rules(integrity(repo, head, {"src/depot/limits.py": source, "tests/test_limit.py": test})) == []


def test_a_skipped_test_is_reported_once(repo):
    assert len(integrity(repo, marked('@unittest.skip("later")')).findings) == 1


def test_a_suppression_with_its_code_is_quoted_as_a_warning(repo):
    result = integrity(repo, {"src/depot/new.py": 'import os  # noqa: F401\n\nX = "# noqa"\n'})
    assert (result.status, rules(result)) == (Status.PASS, ["integrity/suppression"])
    assert "import os # noqa: F401" in result.findings[0].message


@pytest.mark.slow
def test_edits_to_tests_that_cannot_be_compared_are_held(repo):
    result = integrity(repo, {CONFTEST: DEPOT[CONFTEST]}, {CONFTEST: "raise RuntimeError\n"})
    assert rules(result) == ["integrity/not-compared"]


@pytest.mark.slow
def test_past_the_budget_the_rest_is_named_and_not_called_compared(repo):
    many = "".join(f"\n\ndef test_{n}():\n    assert_slug(slug('A {n}'), 'a-{n}')\n" for n in range(40))
    head = {HELPERS: swap("got == wanted", "wanted == got")}
    result = integrity(repo, head, {T_TEXT: append(many), "gatekeeper.toml": "[integrity]\nmutants = 3\n"})
    assert (result.status, rules(result)) == (Status.PASS, ["integrity/out-of-budget"])


def test_a_change_to_source_alone_runs_no_test_twice(repo, tmp_path):
    tally = tmp_path / "tally"
    counting = append(f"\n\ndef test_counted():\n    open({str(tally)!r}, 'a').write('x')\n")
    result = integrity(repo, {STOCK: swap("CRATE - 1", "(CRATE - 1)")}, {T_TEXT: counting})
    assert (result.status, tally.read_text()) == (Status.PASS, "x")
