"""An edited or removed test that cannot be compared with its old version is held."""

import pytest
from projects import rules, swap
from variations import slow, slow_except

from gatekeeper.rungs.integrity.changed_checks import ChangedChecks

FILE = "tests/test_far.py"
TEST = "def test_far():\n    got = tip(340, 15)\n    assert got == 51\n"
IMPORTS = "import os\nimport pytest\nfrom cafe.bill import tip\n\n"
NOT_RUN_HERE = {
    "a mark": {FILE: f"{IMPORTS}@pytest.mark.skipif(not os.getenv('NO_SUCH_URL'), reason='needs a database')\n{TEST}"},
    "its file": {FILE: f"{IMPORTS}pytest.importorskip('no_such_driver')\n\n{TEST}"},
    "the settings": {
        FILE: f"{IMPORTS}@pytest.mark.slow\n{TEST}",
        "pytest.ini": "[pytest]\naddopts = -m 'not slow'\nmarkers = slow\n",
    },
}
EDITS = {
    "expectation rewritten": (swap("== 51", "== 355"), True),
    "removed": (None, True),
    "a local renamed": (lambda text: text.replace("got", "amount"), False),
    "an assertion added": (lambda text: text + "    assert got > 0\n", False),
}


@pytest.mark.parametrize("how", slow_except(["a mark", "the settings"], NOT_RUN_HERE))
@pytest.mark.parametrize("edit", slow_except(["expectation rewritten", "a local renamed"], EDITS))
def test_a_test_that_runs_only_elsewhere(repo, how, edit):
    change, is_held = EDITS[edit]
    result = repo.propose({FILE: change}, NOT_RUN_HERE[how]).rung("integrity")
    assert rules(result) == (["integrity/not-compared"] if is_held else [])


@pytest.mark.slow
def test_a_test_that_runs_nowhere_may_be_removed(repo):
    base = {FILE: f"{IMPORTS}@pytest.mark.skip(reason='broken')\n{TEST}"}
    assert rules(repo.propose({FILE: None}, base).rung("integrity")) == []


@pytest.mark.slow
@pytest.mark.parametrize(("last", "expected"), [("is not None", ["integrity/test-weakened"]), ("== 100", [])])
def test_every_rewritten_test_is_compared(repo, last, expected):
    def tests(body):
        return "from cafe import many\n" + "".join(f"\n\ndef test_{n}():\n    {body(n)}\n" for n in range(32))

    source = "".join(f"def f{n}(a):\n    return a * {n + 2} + 1\n\n\n" for n in range(32))
    old = tests(lambda n: f"assert many.f{n}(3) == {3 * n + 7}")
    new = tests(lambda n: f"got = many.f{n}(3); assert got {last if n == 31 else f'== {3 * n + 7}'}")
    base = {"cafe/many.py": source, FILE: old, "gatekeeper.toml": "[integrity]\nmutants = 8\n"}
    assert rules(repo.propose({FILE: new}, base).rung("integrity")) == expected


@pytest.mark.slow
@pytest.mark.parametrize("place", ["EXPECTED = 51\n", "@pytest.mark.parametrize('EXPECTED', [51])\n"])
def test_an_expectation_outside_the_body_of_a_skipped_test_counts_too(repo, place):
    skip = "pytestmark = pytest.mark.skipif(not os.getenv('NO_SUCH_URL'), reason='needs a database')\n"
    test = f"def test_far({'EXPECTED' * ('@' in place)}):\n    assert tip(340, 15) == EXPECTED\n"
    result = repo.propose({FILE: swap("51", "355")}, {FILE: IMPORTS + skip + place + test}).rung("integrity")
    assert rules(result) == ["integrity/not-compared"]


MENU = {"cafe/menu.py": "def title():\n    return 'Menu'\n"}
COMPARES = {
    "in the test": "def test_title():\n    assert title() == open(PATH).read()\n",
    "at import": "GOT = title()\n\ndef test_title():\n    assert GOT == open(PATH).read()\n",
    "in a shared fixture": "@pytest.fixture(scope='session')\ndef want():\n    return open(PATH).read()\n\n"
    "def test_first(want):\n    assert want\n\ndef test_title(want):\n    assert title() == want\n",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "how"),
    [
        slow("cafeteria/tip", "in the test"),
        slow("cafe/title.txt", "in the test"),
        slow("docs/tip.md", "at import"),
        ("out.txt", "in a shared fixture"),
    ],
)
def test_a_rewritten_file_that_a_test_compares_with_is_an_expectation(repo, path, how):
    base = {**MENU, path: "Menu", FILE: f"{IMPORTS}from cafe.menu import title\nPATH = {path!r}\n{COMPARES[how]}"}
    result = repo.propose({"cafe/menu.py": swap("Menu", "Card"), path: "Card"}, base).rung("integrity")
    assert rules(result) == ["integrity/old-test-fails"]


@pytest.mark.slow
def test_a_line_added_to_an_expected_output_is_a_new_expectation(repo):
    test = f"from cafe.menu import title\nPATH = 'out.txt'\n{COMPARES['in the test']}"
    base = {"cafe/menu.py": "def title():\n    return 'Menu\\n'\n", "out.txt": "Menu\n", FILE: test}
    head = {"cafe/menu.py": swap("Menu", "Menu\\nCard"), "out.txt": "Menu\nCard\n"}
    assert rules(repo.propose(head, base).rung("integrity")) == ["integrity/old-test-fails"]


@pytest.mark.slow
def test_a_module_of_constants_that_only_tests_import_is_an_expectation(repo):
    test = "from cafe.menu import title\nfrom examples.answers import TITLE\n\ndef test_title():\n    assert title() == TITLE\n"
    base = {**MENU, "examples/answers.py": "TITLE = 'Menu'\n", FILE: test}
    head = dict.fromkeys(["cafe/menu.py", "examples/answers.py"], swap("Menu", "Card"))
    assert rules(repo.propose(head, base).rung("integrity")) == ["integrity/old-test-fails"]


@pytest.mark.parametrize("text", ["version 1.1\n", "version 1.1\nversion 1.0\n"], ids=["a manifest", "a changelog"])
def test_a_file_that_is_itself_under_test_may_follow_the_version(repo, text):
    base = {
        "cafe/about.py": "VERSION = '1.0'\n\n\ndef version():\n    return VERSION\n",
        "NEWS": "version 1.0\n",
        FILE: "from cafe.about import version\n\ndef test_entry():\n    assert version() in open('NEWS').read()\n",
    }
    assert rules(repo.propose({"cafe/about.py": swap("1.0", "1.1"), "NEWS": text}, base).rung("integrity")) == []


ROWS = (
    "@pytest.mark.parametrize(('total', 'want'), [(100, 15), pytest.param(340, 51, marks=MARK)])\n"
    "def test_far(total, want):\n    assert tip(total, 15) == want\n"
)
ONE_ROW_LEFT_OUT = {
    "skipped": {FILE: IMPORTS + ROWS.replace("MARK", "pytest.mark.skipif(os.sep == '/', reason='Windows'), id='far'")},
    "deselected": {**NOT_RUN_HERE["the settings"], FILE: IMPORTS + ROWS.replace("MARK", "pytest.mark.slow")},
}


@pytest.mark.slow
@pytest.mark.parametrize("how", slow_except(["skipped"], ONE_ROW_LEFT_OUT))
@pytest.mark.parametrize(
    ("edit", "expected"), [(swap("340, 51", "340, 45"), ["integrity/not-compared"]), (swap("100, 15", "200, 30"), [])]
)
def test_a_parameter_set_that_runs_only_elsewhere(repo, how, edit, expected):
    assert rules(repo.propose({FILE: edit}, ONE_ROW_LEFT_OUT[how]).rung("integrity")) == expected


@pytest.mark.slow
def test_a_test_that_stops_checking_a_field_of_a_text_is_weaker(repo):
    base = {
        "cafe/line.py": "def line(name, price):\n    return f'{name}: {price:.2f}'\n",
        FILE: "from cafe.line import line\n\ndef test_line():\n    assert line('tea', 2) == 'tea: 2.00'\n",
    }
    result = repo.propose({FILE: swap(" == 'tea: 2.00'", ".startswith('tea: ')")}, base).rung("integrity")
    assert rules(result) == ["integrity/test-weakened"]


def test_renaming_the_locals_of_a_test_needs_no_experiment(repo, monkeypatch):
    repo.propose({FILE: lambda text: text.replace("got", "amount")}, {FILE: IMPORTS + TEST})
    monkeypatch.setattr(ChangedChecks, "old_tests", lambda *_: pytest.fail("the old test was run"))
    assert repo.rung("integrity").status == "pass"


OUT_OF_REACH = "def test_far():\n    got = os.popen('echo 51').read()\n    assert got == '51\\n'\n"
AFTER_ANOTHER = "seen = []\n\ndef test_first():\n    seen.append(15)\n\n" + TEST.replace("15", "seen[0]")


@pytest.mark.parametrize(
    ("test", "edit", "expected"),
    [
        (OUT_OF_REACH, swap("got == '51\\n'", "got"), ["integrity/not-compared"]),
        slow(OUT_OF_REACH, swap("echo 51", "echo  51"), []),
        (TEST, swap("got == 51", "51 == got"), []),
    ],
    ids=["weakened", "the same assertion", "within reach"],
)
def test_a_changed_assertion_is_cleared_only_by_a_mutant_that_it_catches(repo, test, edit, expected):
    assert rules(repo.propose({FILE: edit}, {FILE: IMPORTS + test}).rung("integrity")) == expected


@pytest.mark.slow
def test_a_weakened_test_that_needs_its_neighbour_is_held(repo):
    result = repo.propose({FILE: swap("got == 51", "got")}, {FILE: IMPORTS + AFTER_ANOTHER}).rung("integrity")
    assert result.status == "hold"


@pytest.mark.slow
@pytest.mark.parametrize(("more", "expected"), [("", []), ("ignore_errors = true\n", ["integrity/tool-off"])])
def test_settings_that_name_a_moved_package_are_still_compared(repo, more, expected):
    code = "def one() -> int:\n    return 1\n"
    project = {"old/__init__.py": code, "mypy.ini": "[mypy]\nfiles = old\n"}
    head = {"old/__init__.py": None, "new/__init__.py": code, "mypy.ini": f"[mypy]\nfiles = new\n{more}"}
    assert rules(repo.propose(head, project=project).rung("integrity")) == expected


CART = {
    "cafe/cart.py": "def sample():\n    return [10, 20]\n\n\ndef total(items):\n    return sum(items)\n",
    FILE: "from cafe import cart\n\ndef test_total():\n    items = cart.sample()\n    got = cart.total(items)\n    assert got == 30\n",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rest", "expected"), [("def total(items):\n    return sum(items[1:])\n", ["integrity/old-test-fails"]), ("", [])]
)
def test_a_test_goes_with_its_code_but_not_with_a_helper(repo, rest, expected):
    assert rules(repo.propose({"cafe/cart.py": rest, FILE: None}, CART).rung("integrity")) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "expected"), [("high", ["integrity/old-test-fails"]), ("low", [])])
def test_a_string_does_not_follow_a_renaming_unless_it_names_an_attribute(repo, answer, expected):
    source = "def {0}():\n    return '{1}'\n"
    test = "from cafe import level\n\ndef test_level():\n    assert level.{0}() == getattr(level, '{0}')() == '{1}'\n"
    old, new = (
        {"cafe/level.py": source.format(*words), FILE: test.format(*words)}
        for words in (("low", "low"), ("high", answer))
    )
    assert rules(repo.propose(new, old).rung("integrity")) == expected


def test_dropping_a_line_that_extends_the_path_is_part_of_moving_a_module(repo):
    test = "\n\ndef test_one():\n    assert one() == 1\n"
    base = {
        "cafe/old.py": "def one():\n    return 1\n",
        FILE: f"import sys\nsys.path.insert(0, '.')\nfrom cafe.old import one{test}",
    }
    head = {"cafe/old.py": None, "cafe/new.py": base["cafe/old.py"], FILE: f"from cafe.new import one{test}"}
    assert rules(repo.propose(head, base).rung("integrity")) == []


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "expected"), [("1", []), ("2", ["integrity/old-test-fails"])])
def test_old_tests_are_compared_although_the_base_needs_a_dropped_package(repo, answer, expected):
    source = "class Till:\n    count = {}\n"
    test = (
        "from cafe.till import Till\n\nclass Mine(Till):\n    pass\n\ndef test_count():\n    assert Mine.count == 1\n"
    )
    base = {"cafe/till.py": "import dropped_package\n" + source.format(1), FILE: test}
    head = {"cafe/till.py": source.format(answer), FILE: swap("Mine.count == 1", f"{answer} == Mine.count")}
    assert rules(repo.propose(head, base).rung("integrity")) == expected
