"""Experiments harm nothing. Each sample can reach only a made-up home folder, and files and servers of its test."""

import os
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing

import pytest
from projects import TESTS, append, rules, swap
from servers import imitate
from variations import slow_except

from gatekeeper.rungs.context import Options, open_context
from gatekeeper.system import sandbox
from gatekeeper.system.network import seccomp
from gatekeeper.system.network.guard import Guard
from gatekeeper.testing.experiment import Experiment
from gatekeeper.trial.access import Access

KERNELS = ("landlock", "no sandbox")
HAS_LANDLOCK = sandbox.landlock_abi() >= 6
needs_landlock = pytest.mark.skipif(not HAS_LANDLOCK, reason="needs Landlock ABI 6")
RESET = {
    "cafe/store.py": """
        import shutil
        from pathlib import Path

        def reset(folder=None):
            if folder is None:
                folder = Path.home() / ".notes"
            shutil.rmtree(folder, ignore_errors=True)
    """,
    "tests/test_store.py": """
        from cafe.store import reset

        def test_reset(tmp_path):
            (tmp_path / "n").mkdir()
            reset(tmp_path / "n")
            assert not (tmp_path / "n").exists()
    """,
}
PRUNE = {
    "cafe/tidy.py": """
        from pathlib import Path

        def prune(dry_run):
            count = 0
            for file in Path("data").glob("*.csv"):
                if not dry_run:
                    file.unlink()
                count += 1
            return count
    """,
    "tests/test_tidy.py": "from cafe.tidy import prune\n\ndef test_dry_run():\n    assert prune(True) > 0\n",
}
LARGE_FOLDER = {f"data/{n}.csv": b"1" for n in range(2100)}
IGNORED = {".gitignore": "__pycache__/\ndata/\n"}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/.notes").mkdir(parents=True)
    (tmp_path / "home/.notes/diary.txt").write_text("precious")
    return tmp_path / "home"


@pytest.fixture
def kernel(request, monkeypatch):
    if request.param == "landlock" and not HAS_LANDLOCK:
        pytest.skip("needs Landlock ABI 6")
    if request.param == "no sandbox":
        imitate("no sandbox", monkeypatch)
    return request.param


def new_test(body):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    return {TESTS: append(f"\n\ndef test_new():\n    import os, pathlib\n{lines}")}


@pytest.mark.parametrize("kernel", KERNELS, indirect=True)
def test_a_mutant_cannot_delete_from_the_home_folder(repo, home, kernel):
    result = repo.propose(RESET).rung("proof")
    assert (result.status, result.summary) == ("pass", "1 of 1 new test proven")
    assert (home / ".notes/diary.txt").read_text() == "precious"


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS, indirect=True)
def test_a_mutant_cannot_delete_from_a_large_ignored_folder(repo, kernel):
    result = repo.propose(PRUNE, IGNORED).write(LARGE_FOLDER).rung("proof")
    assert (result.status, result.summary) == ("pass", "1 of 1 new test proven")
    assert len(os.listdir(repo.root / "data")) == len(LARGE_FOLDER)


@needs_landlock
def test_an_experiment_reaches_nothing_outside_by_any_way(repo, home):
    repo.propose({}, IGNORED).write(LARGE_FOLDER)
    with closing(sqlite3.connect(repo.root / "data/db")) as db, db:
        db.execute("create table t as select 1")
    diary, python = home / ".notes/diary.txt", [sys.executable, "-c"]
    before = diary.stat().st_mode
    denied = [
        ["rm", "data/1.csv"],
        ["sh", "-c", f"echo x > {diary}"],
        ["sh", "-c", "echo x > ~/.notes/diary.txt"],
        ["ln", diary, "link"],
        [*python, f"import os; os.truncate({str(diary)!r}, 0)"],
        [*python, f"import os; os.chmod({str(diary)!r}, 0)"],
        [*python, f"import os; os.kill({os.getpid()}, 0)"],
    ]
    allowed = [
        ["sh", "-c", "cat ~/.notes/diary.txt data/1.csv > $TMPDIR/x && mv $TMPDIR/x here && mkdir ~/new"],
        [*python, "import multiprocessing; multiprocessing.Lock()"],
        [*python, "import sqlite3; db = sqlite3.connect('data/db'); db.execute('delete from t'); db.commit()"],
    ]
    with open_context(Options(repo.root, "main")) as context, context.workspace.trial(context.change.head) as trial:
        assert [command for command in denied if trial.run(command).code == 0] == []
        assert [done.output for done in map(trial.run, allowed) if done.code] == []
    assert (diary.read_text(), diary.stat().st_mode, os.listdir(home)) == ("precious", before, [".notes"])
    with closing(sqlite3.connect(repo.root / "data/db")) as db:
        assert db.execute("select * from t").fetchall() == [(1,)]


@pytest.mark.parametrize("kernel", slow_except(["landlock"], among=KERNELS), indirect=True)
def test_a_test_that_reads_and_writes_under_the_home_folder_is_proven(repo, home, kernel):
    body = (
        "notes = pathlib.Path.home() / '.notes'; assert (notes / 'diary.txt').read_text() == 'precious'; "
        "(notes / 'tip').write_text(str(tip(200, 10))); assert (notes / 'tip').read_text() == '20'"
    )
    assert repo.propose(new_test(body)).rung("proof").summary == "1 of 1 new test proven"
    assert (home / ".notes/tip").read_text() == "20"  # from the project's own run, and from no mutant


@pytest.mark.parametrize("kernel", slow_except(["landlock"], among=KERNELS), indirect=True)
def test_a_fixed_path_is_held_until_the_settings_allow_it(repo, home, kernel):
    place = f"pathlib.Path({str(home / '.notes/tip')!r})"
    repo.propose(new_test(f"{place}.write_text(str(tip(200, 10))); assert {place}.read_text() == '20'"))
    result = repo.rung("proof")
    assert (result.status, rules(result)) == ("hold", ["proof/needs-writable"])
    (home / "settings.toml").write_text('[sandbox]\nwritable = ["~/.notes"]\n')
    assert repo.rung("proof", config=home / "settings.toml").summary == "1 of 1 new test proven"


@needs_landlock
def test_a_denied_write_is_not_a_caught_mutant(repo, home):
    source = f"""
        def save(really):
            if really:
                open({str(home / "saved")!r}, "w").close()
    """
    test = """
        from cafe.saving import save

        def test_save():
            failed = False
            try:
                save(False)
            except OSError:
                failed = True
            assert not failed
    """
    result = repo.propose({"cafe/saving.py": source, "tests/test_saving.py": test}).rung("proof")
    assert "proof/unproven" in rules(result)


@needs_landlock
def test_an_edited_test_that_the_sandbox_stops_is_held(repo, home):
    writes = swap("def test_tip():", f"def test_tip():\n    open({str(home / 'log')!r}, 'w').close()")
    result = repo.propose({TESTS: swap("tip(340, 15) == 51", "51 == tip(340, 15)")}, {TESTS: writes}).rung("integrity")
    assert (result.status, rules(result)) == ("hold", ["integrity/sandboxed"])


def verifier(first_line):
    return {
        "verifiers/ok/verify.sh": f'#!/bin/sh\n# Says ok.\n{first_line}\ngrep -q ok "$1" || {{ echo no; exit 1; }}\n',
        "verifiers/ok/good/a.txt": "ok\n",
        "verifiers/ok/bad/b.txt": "no\n",
    }


@needs_landlock
def test_a_verifier_that_the_sandbox_stops_is_neither_proven_nor_failed(repo, home):
    result = repo.propose(verifier(f'cp "$1" {home}/seen || exit 1')).rung("verifiers")
    assert (result.status, rules(result)) == ("hold", ["verifiers/sandboxed"])
    assert not (home / "seen").exists()


def test_a_script_that_may_not_be_run_is_the_verifiers_own_fault(repo):
    head = verifier("") | {"verifiers/ok/verify.sh": "#!/bin/sh\n# Says ok.\n./helper\n", "helper": "true\n"}
    assert rules(repo.propose(head).rung("verifiers")) == ["verifiers/crashed"]


@pytest.mark.parametrize("kernel", slow_except(["no sandbox"], among=KERNELS), indirect=True)
def test_the_report_says_what_is_not_protected(repo, kernel):
    report = repo.propose({}, {"gatekeeper.toml": "[mypy]\nenabled = false\n"}).write(RESET).check()
    assert ("use the network" in report.unprotected) == (kernel == "no sandbox")


def test_the_projects_own_run_is_not_sandboxed(repo, home):
    with open_context(Options(repo.propose({}).root, "main")) as context:
        with context.workspace.trial(context.change.head, access=Access.FULL) as trial:
            trial.run(["touch", home / "mine"])
        assert (home / "mine").exists()


def test_the_macos_profile_denies_writes_signals_and_the_network(tmp_path):
    profile = sandbox.Sandbox((tmp_path / 'a "b"',), Guard()).macos_profile()
    assert f'(deny file-write*)\n(allow file-write* (subpath "{tmp_path}/a \\"b\\"")' in profile
    assert "(deny network*)" in profile


@pytest.fixture
def lower_abi(monkeypatch):
    """A kernel honours every older version of the interface."""
    if not seccomp.can_supervise():
        pytest.skip("needs seccomp")
    real = sandbox.landlock_abi()
    return lambda abi: monkeypatch.setattr(sandbox, "landlock_abi", lambda: min(abi, real))


def workers_for(context):
    context.executor.map(lambda job: job, range(24))
    return context.executor._workers_used


@needs_landlock
@pytest.mark.parametrize(("abi", "is_parallel"), [(8, True), (3, True), (2, False)])
def test_experiments_run_side_by_side_on_an_older_kernel(repo, lower_abi, monkeypatch, abi, is_parallel):
    lower_abi(abi)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with open_context(Options(repo.propose({}).root, "main")) as context:
        assert workers_for(context) == 1 + is_parallel


@needs_landlock
def test_a_test_that_uses_a_disposable_server_runs_alone(repo, lower_abi, monkeypatch):
    lower_abi(8)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    tests = """
        import asyncio, os, subprocess, sys

        def test_event_loop():
            assert asyncio.run(asyncio.sleep(0, 1)) == 1

        def test_server():  # through a program that none of our hooks is in, like a compiled database driver
            code = f"import socket; socket.socket(socket.AF_UNIX).connect({os.environ['SERVER']!r})"
            subprocess.run([sys.executable, "-I", "-c", code], check=True)
    """
    repo.propose({TESTS: tests})
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        server.listen()
        monkeypatch.setenv("SERVER", f"{folder}/socket")
        with open_context(Options(repo.root, "main", disposable=f"{folder}/socket")) as context:
            for name, workers in (("test_event_loop", 2), ("test_server", 1)):
                context = context.with_config(context.config)
                assert context.executor.run(Experiment(context.change.head, [f"{TESTS}::{name}"])).passed
                assert workers_for(context) == workers
