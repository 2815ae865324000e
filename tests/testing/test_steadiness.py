"""One tree has one verdict, and a test that a change makes unsteady is that change's fault."""

import subprocess
import sys

import pytest
from projects import SOURCE, append, rules, swap
from variations import slow

from gatekeeper.rungs.context import Options, open_context
from gatekeeper.syntax.set_order import order_sensitive

TAGS = "cafe/tags.py"
SORTED = {TAGS: "def tags(words):\n    return sorted(set(words))\n"}


def expecting(*words):
    test = f"from cafe.tags import tags\n\ndef test_tags():\n    assert tags({[*words]}) == {sorted(words)}\n"
    return {"tests/test_tags.py": test}


def order_under(seed, words):

    code = f"print(*set({[*words]}))"
    return subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed}, text=True).split()


@pytest.fixture
def pairs():
    """Two letters that a set keeps in order under seed 0 and not under 1, and two for which it is the reverse."""
    found = {}
    for letter in "bcdefghijklmnopqrstuvwxyz":
        in_order = tuple(order_under(seed, "a" + letter)[0] == "a" for seed in "01")
        found.setdefault(in_order, "a" + letter)
        if {(True, False), (False, True)} <= found.keys():
            break
    return found[True, False], found[False, True]


@pytest.mark.slow
def test_a_test_that_now_depends_on_the_hash_seed_fails(repo, pairs, monkeypatch):
    repo.propose({TAGS: swap("sorted(", "list(")}, SORTED | expecting(*pairs[0]))
    result = repo.rung("tests")
    assert (rules(result), result.notes) == (["tests/unsteady"], ("hash seed 0",))
    assert "fails with PYTHONHASHSEED=1" in result.findings[0].message
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    assert repo.rung("tests").status == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("passes_under", [0, slow(1)])
def test_a_test_that_always_depended_on_it_is_flaky(repo, pairs, passes_under):
    base = {TAGS: "def tags(words):\n    return list(set(words))\n"} | expecting(*pairs[passes_under])
    result = repo.propose({TAGS: swap("list(set(words))", "[*set(words)]")}, base).rung("tests")
    assert (result.status, rules(result)) == ("pass", ["tests/flaky"])


@pytest.mark.slow
def test_a_test_that_now_fails_by_chance_fails(repo, tmp_path, monkeypatch):
    """It fails in the first run, passes in the three that follow outside the sandbox, and then in every other fork."""
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    unlucky = """
        import os

        def lucky():
            sandboxed = "GATEKEEPER_SANDBOX" in os.environ
            with open(os.environ["TMPDIR"] + "/runs" if sandboxed else os.environ["RUNS"], "a") as runs:
                return runs.write("x") and (runs.tell() % 2 if sandboxed else runs.tell() > 1)
    """
    repo.propose({SOURCE: lambda text: append(unlucky)(swap("guests - 1", "guests - 1 + 9 * (not lucky())")(text))})
    result = repo.rung("tests")
    assert rules(result) == ["tests/unsteady"]
    assert "in none of 40 on the base" in result.findings[0].message


def test_a_rerun_does_not_see_what_the_first_run_left_in_the_temporary_folder(repo):
    export = """
        import pathlib, tempfile

        OUT = pathlib.Path(tempfile.gettempdir(), "export")

        def write(name, make):
            if make or True:
                OUT.mkdir(exist_ok=True)
            return (OUT / name).write_text("x")
    """
    tests = "from cafe.export import write\ndef test_a(): write('a', False)\ndef test_b(): write('b', True)\n"
    repo.propose({"cafe/export.py": swap(" or True", "")}, {"cafe/export.py": export, "tests/test_export.py": tests})
    assert rules(repo.rung("tests")) == ["tests/failed"]


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("return sorted(words)", "return words", True),
        ("words.sort()\n    return words", "return words", True),
        ("return words", "return ', '.join({w.lower() for w in words})", True),
        ("return words", "seen = set(words)\n    return [w for w in seen]", True),
        ("return words", "return list(words.keys() & KNOWN)", True),
        ("return words", "for word in KNOWN:\n        yield word", True),
        ("return words", "words += set(words)", True),
        ("return words", "return sorted(set(words), key=len)", True),
        ("return words", "return numpy.random.choice(words)", True),
        ("return words", "return menu.choice(words)", False),
        ("return words", "return sorted(w for w in set(words))", False),
        ("return words", "return words in {'a', 'b'} or len(KNOWN)", False),
        ("return words", "seen = set()\n    return [w for w in words if not (w in seen or seen.add(w))]", False),
        ("return words", "return {word: 1 for word in words}", False),
    ],
)
def test_more_seeds_are_tried_only_where_they_can_matter(repo, old, new, matters):
    module = "KNOWN = frozenset('ab')\n\ndef tags(words):\n    {}\n".format
    repo.propose({TAGS: module(new)}, {TAGS: module(old)})
    with open_context(Options(directory=repo.root, base="main", use_cache=False)) as context:
        assert any(order_sensitive(context.code)) == matters
