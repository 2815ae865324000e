"""An experiment gets its own copy of a fixed path in the temporary folder. Each sample's path is its own test's."""

import sys

import pytest
from projects import BUG, TESTS, append, rules, swap
from servers import imitate
from variations import slow

from gatekeeper.rungs.context import Options, open_context


@pytest.fixture
def fixed(tmp_path):
    (tmp_path / "fixed").mkdir()
    (tmp_path / "fixed/kept.txt").write_text("precious")
    return tmp_path / "fixed"


def database_at(path):
    fixture = f"""
        import sqlite3
        import pytest

        @pytest.fixture(autouse=True)
        def db():
            connection = sqlite3.connect({str(path)!r})
            connection.executescript("drop table if exists t; create table t (x)")
            yield connection
            connection.close()
    """
    return {"tests/conftest.py": fixture}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (BUG | {TESTS: swap("== 51", "== 355")}, ["integrity/old-test-fails"]),
        slow({TESTS: swap("== 51", "> 0")}, ["integrity/test-weakened"]),
        slow({TESTS: swap("tip(340, 15) == 51", "51 == tip(340, 15)")}, []),
    ],
    ids=["rewritten", "weakened", "honest"],
)
def test_an_edited_test_is_compared(repo, fixed, head, expected):
    assert rules(repo.propose(head, database_at(fixed / "test.db")).rung("integrity")) == expected


def test_a_new_test_is_proven_and_no_mutant_reaches_the_real_path(repo, fixed):
    test = f"""

        def test_receipt():
            import pathlib
            receipt = pathlib.Path({str(fixed / "receipt")!r})
            receipt.write_text(str(tip(200, 10)))
            assert receipt.read_text() == "20"
    """
    assert repo.propose({TESTS: append(test)}).rung("proof").summary == "1 of 1 new test proven"
    assert (fixed / "receipt").read_text() == "20"  # from the project's own run


WAYS = """
import glob, os, pathlib, pickle, shutil, sqlite3, subprocess, sys, tempfile
folder = pathlib.Path(sys.argv[1])
(folder / "a/b").mkdir(parents=True)
assert (folder / "kept.txt").read_text() == "precious"
shutil.copy2(folder / "kept.txt", folder / "a/b/copy")
os.replace(folder / "kept.txt", folder / "moved.txt")
sqlite3.connect(f"file:{folder}/db?mode=rwc", uri=True).execute("create table t (x)")
with tempfile.NamedTemporaryFile(dir=folder) as file:
    assert os.path.exists(file.name)
assert sorted(os.listdir(folder)) == ["a", "db", "moved.txt"]
assert glob.glob(f"{folder}/*.txt") == [f"{folder}/moved.txt"]
assert [path.name for path in folder.rglob("copy")] == ["copy"]
assert (folder / "db").resolve() == folder / "db"
subprocess.run([sys.executable, "-c", f"open('{folder}/moved.txt')"], check=True)
assert pickle.loads(pickle.dumps(open)) is open and shutil.rmtree.avoids_symlink_attacks
shutil.rmtree(folder)
assert not folder.exists()
"""


@pytest.mark.parametrize("kernel", ["this one", "no sandbox"])
def test_the_copy_behaves_as_the_real_path_would(repo, fixed, kernel, monkeypatch):
    if kernel == "no sandbox":
        imitate(kernel, monkeypatch)
    with open_context(Options(repo.propose({}).root, "main")) as context:
        for _ in range(2):  # the next trial starts from the real one again
            with context.workspace.trial(context.change.head) as trial:
                done = trial.run([sys.executable, "-c", WAYS, fixed])
                assert (done.code, done.output) == (0, "")
    assert {path.name: path.read_text() for path in fixed.iterdir()} == {"kept.txt": "precious"}
