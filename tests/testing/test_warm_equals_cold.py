"""Whatever the edit, `--affected` says what a run from nothing says. Each edit here breaks a test.

For a longer search, set EDIT_SEEDS to the number of draws.
"""

import os
import random
import re

import pytest
from projects import SOURCE, TESTS, append, swap
from variations import slow

from gatekeeper.rungs.context import Options, open_context
from gatekeeper.testing.usage_map import UsageMap

PARTS, OTHERS = "cafe/parts.py", "tests/test_parts.py"
BASE = {
    ".gitignore": "__pycache__/\n*.local\n",
    "pytest.ini": "[pytest]\n",
    "README.md": "A cafe\n",
    "NOTES.md": "Open daily\n",
    "signs/open.md": "Open\n",
    "signs/other.txt": "Other\n",
    "bin/ring": "#!/bin/sh\n",
    "cafe/aliased.py": "def one():\n    return 1\n",
    "cafe/plugin.py": "from cafe import parts\n\nparts.DISHES.append('soup')\n",
    PARTS: """
        import functools
        import multiprocessing
        import os
        import warnings

        try:
            import no_such_module
        except ImportError:
            pass

        DISHES = ["tea"]
        _price = None

        def opening():
            return 9

        OPENS = opening()

        def square(x):
            return x * x

        def squares(xs):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.map(square, xs)

        def close():
            return True

        def look_up():
            return 3

        def price():
            global _price
            if _price is None:
                _price = look_up()
            return _price

        def slow():
            return 7

        @functools.cache
        def cached():
            return slow()

        def order():
            return "ordered"

        def dishes():
            return list(DISHES)

        def currency():
            return os.environ.get("CAFE_CURRENCY", "EUR")

        def old():
            warnings.warn("old", DeprecationWarning)

        def untested(size=1):
            return size
    """,
    "tests/conftest.py": """
        import pytest
        from cafe import parts

        @pytest.fixture(scope="session")
        def till():
            yield
            assert parts.close()
    """,
    "tests/test_first.py": """
        import inspect
        from cafe import parts

        def test_first(till):
            assert parts.price() and parts.cached() and inspect.getsource(parts)

        def test_order():
            assert parts.order()
    """,
    OTHERS: """
        import inspect
        import os
        from pathlib import Path
        from cafe import parts

        def test_opens():
            assert parts.OPENS == 9

        def test_price():
            assert parts.price() == 3

        def test_cached():
            assert parts.cached() == 7

        def test_dishes():
            assert parts.dishes() == ["tea"]

        def test_currency():
            assert parts.currency() == "EUR"

        def test_old():
            parts.old()

        def test_files():
            assert len(list(Path("signs").glob("*.md"))) == 1
            assert Path("README.md").stat().st_size and not Path("cafe.local").exists()
            assert os.access("bin/ring", os.X_OK)
            assert Path("sign").read_text() == "Open\\n"
            assert "daily" in Path("NOTES.md").read_text()
            assert Path("pytest.ini").read_text()

        def test_alias():
            assert "return 1" in Path("alias.txt").read_text()

        def test_no_prints_in_tests():
            assert "print" + "(" not in Path("tests/test_bill.py").read_text()

        def test_no_reminders():
            assert "TODO" not in inspect.getsource(parts)

        def test_squares():
            assert parts.squares([3]) == [9]
    """,
}


def in_order(statement):
    return {PARTS: swap('    return "ordered"', f'    {statement}\n    return "ordered"')}


def link(target):
    return lambda path: (path.unlink(missing_ok=True), path.symlink_to(target))


# Each edit, with the reason that the whole suite runs, or else a test that must be among those chosen.
AT_IMPORT, SHARED = "code that runs when cafe/parts.py is imported", "which any test may depend on"
EDITS = {
    "except clause": ({PARTS: swap("except ImportError", "except KeyError")}, AT_IMPORT),
    "annotation": ({PARTS: append("\ndef new(x: Missing):\n    pass\n")}, AT_IMPORT),
    "default": ({PARTS: swap("size=1", "size=1 / 0")}, AT_IMPORT),
    "decorator": ({PARTS: swap("def untested", "@missing\ndef untested")}, AT_IMPORT),
    "no longer compiles": ({PARTS: swap("    return size", "    nonlocal other")}, AT_IMPORT),
    "called at import": ({PARTS: swap("return 9", "return 8")}, "opening is used during an import"),
    "behind a cache": ({PARTS: swap("return 7", "return 6")}, "slow is used during an import or a cached call"),
    "listed folder": ({"signs/closed.md": "Closed"}, "signs/closed.md was added"),
    "checked for": ({"README.md": None}, "README.md was removed"),
    "emptied": ({"README.md": b""}, SHARED),
    "prose that is read": ({"NOTES.md": "Closed"}, "the tests read NOTES.md"),
    "mode": ({"bin/ring": lambda path: path.chmod(0o644)}, "the mode of bin/ring"),
    "link": ({"sign": link("signs/other.txt")}, "sign is a link"),
    "link's target": ({"cafe/aliased.py": swap("return 1", "return 2")}, "through the link alias.txt"),
    "ignored file": ({"cafe.local": "x"}, "no map"),
    "pytest's settings": ({"pytest.ini": append("filterwarnings = error\n")}, SHARED),
    "new test file": ({"tests/more/test_parts.py": "def test_more(): pass"}, "was added"),
    "a test module's import": ({TESTS: append("\nimport cafe.plugin\n")}, "code that runs when tests/test_bill.py"),
    "another test's source": ({TESTS: append("\ndef test_more():\n    print(1)\n")}, "::test_no_prints_in_tests"),
    "source read twice": ({PARTS: swap("return size", "return size  # TODO")}, "::test_no_reminders"),
    "spawned worker": ({PARTS: swap("x * x", "x + x")}, "::test_squares"),
    "shared tear-down": ({PARTS: swap("return True", "return False")}, "::test_first"),
    "value left behind": ({PARTS: swap("return 3", "return 4")}, "::test_price"),
    "newly left behind": (in_order("DISHES.append('cake')"), "::test_order"),
    "environment": (in_order("os.environ['CAFE_CURRENCY'] = 'USD'"), "::test_order"),
    "working directory": (in_order("os.chdir('cafe')"), "::test_order"),
    "new import": (in_order("import cafe.plugin"), "::test_order"),
}
HARMLESS = [{}, {SOURCE: swap("total * rate", "rate * total")}, {SOURCE: lambda text: f"# moved\n{text}"}]


@pytest.fixture
def warm(repo):
    for name, target in (("sign", "signs/open.md"), ("alias.txt", "cafe/aliased.py")):
        link(target)(repo.root / name)
    assert repo.propose({}, BASE).rung("tests", use_cache=True).status == "pass"
    return repo


def apply(repo, kind):
    edits = EDITS[kind][0]
    if kind in ("mode", "link"):
        for path, edit in edits.items():
            edit(repo.root / path)
    else:
        repo.write(edits)


def undo(repo):
    repo.git("reset", "-q", "--hard")
    repo.git("clean", "-qfdx")


def assert_warm_equals_cold(repo):
    warm, cold = repo.rung("tests", use_cache=True, affected=True), repo.rung("tests")
    assert warm.status == cold.status == "fail", repo.git("diff")


@pytest.mark.slow
def test_an_edit_chooses_the_tests_that_it_reaches_or_says_why_all_must_run(warm):
    for kind, (_, expected) in EDITS.items():
        apply(warm, kind)
        with open_context(Options(directory=warm.root, base="main")) as context:
            usage_map = UsageMap.load(context.executor.launcher, context.code)
            selection = usage_map and usage_map.select()
        said = "no map" if not selection else selection.why_whole_suite or " ".join(selection.tests)
        assert expected in said, kind
        undo(warm)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["newly left behind", slow("environment"), slow("working directory"), slow("new import")]
)
def test_what_a_chosen_test_now_does_to_the_others_runs_the_whole_suite(warm, kind):
    apply(warm, kind)
    result = warm.rung("tests", use_cache=True, affected=True)
    assert (result.status, "the whole suite ran" in result.notes[0]) == ("fail", True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDIT_SEEDS", "1"))))
@pytest.mark.slow
def test_drawn_edits(warm, seed):
    chance = random.Random(seed)
    for kind in chance.sample(sorted(EDITS), 2):
        assert warm.write(chance.choice(HARMLESS)).rung("tests", use_cache=True, affected=True).status == "pass"
        apply(warm, kind)
        assert_warm_equals_cold(warm)
        undo(warm)


@pytest.mark.slow
def test_a_library_beside_the_project_is_watched(repo, tmp_path, monkeypatch):
    (library := tmp_path / "lib/rates.py").parent.mkdir()
    library.write_text("VAT = 7\n")
    monkeypatch.setenv("PYTHONPATH", str(library.parent))
    repo.propose({}, {"tests/test_vat.py": "import rates\n\ndef test_vat():\n    assert rates.VAT == 7\n"})
    assert repo.rung("tests", use_cache=True).status == "pass"
    library.write_text("VAT = 19\n")
    assert repo.rung("tests", use_cache=True, affected=True).status == "hold"


@pytest.mark.usefixtures("plugins")
@pytest.mark.slow
def test_a_coverage_floor_is_measured_on_the_whole_suite(repo):
    repo.propose({}, {"pytest.ini": "[pytest]\naddopts = --cov=cafe --cov-fail-under=100\n"})
    assert repo.rung("tests", use_cache=True).status == "pass"
    repo.write({SOURCE: swap("    return (total", "    if not guests:\n        return 0\n    return (total")})
    assert [found.rule for found in repo.rung("tests", use_cache=True, affected=True).findings] == ["tests/exit-code"]


SHARED = {
    "tests/conftest.py": "import pytest\n\n\n@pytest.fixture(scope='session')\ndef till():\n    return []\n",
    "tests/test_z.py": "def test_empty(till):\n    assert not till\n",
}
FILLS_IT = {"tests/test_a.py": "def test_fill(till):\n    till.append(1)\n    assert till\n"}


@pytest.mark.slow
@pytest.mark.parametrize(("head", "base", "status"), [(FILLS_IT, {}, "fail"), slow({}, FILLS_IT, "hold")])
def test_a_test_that_fails_only_after_another_is_not_cleared_by_passing_alone(repo, head, base, status):
    assert repo.propose(head, SHARED | base).rung("tests", use_cache=True).status == status
    for line in ("total * rate // (100 + 0)", "total * rate // (100 + 0 + 0)"):
        repo.write({SOURCE: lambda text, line=line: re.sub(r"total \* rate.*", line, text)})
        result = repo.rung("tests", use_cache=True, affected=True)
        assert (result.status, "left out" in result.summary) == (status, status == "hold")
