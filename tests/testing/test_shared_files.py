"""Mutants run in forks of one process. What its imports opened or wrote must not pass from one fork to the next."""

import pytest
from projects import SOURCE, append, rules
from servers import answering_seven, needs_supervisor

from gatekeeper.engine.policy import open_ruled
from gatekeeper.rungs.context import Options
from gatekeeper.system import forking
from gatekeeper.testing.experiment import Experiment

FEE = {SOURCE: append("\n\ndef fee(n):\n    return n * 3 + 7\n")}
STORES = {
    "an open database": (
        "db = sqlite3.connect('store.db', isolation_level=None)\ndb.execute('drop table if exists t')\n"
        "db.execute('create table t (n)')",
        "db.execute('insert into t values (?)', [fee(1)])\n"
        "    assert db.execute('select n from t').fetchall() == [(10,)]",
    ),
    "a file with no name": (
        "file = tempfile.TemporaryFile('w+')",
        "file.write(str(fee(1)))\n    file.seek(0)\n    assert file.read() == '10'\n    file.write('!')\n    file.flush()",
    ),
    "a closed file": (
        "path = pathlib.Path('ledger.txt')\npath.write_text('')",
        "path.write_text(path.read_text() + str(fee(1)))\n    assert path.read_text() == '10'",
    ),
    "a temporary folder": (
        "folder = pathlib.Path(tempfile.mkdtemp())",
        "with open(folder / 'fee', 'x') as file:\n        file.write('')\n    assert fee(1) == 10",
    ),
}


def with_test(top, body):
    text = f"import pathlib, sqlite3, tempfile\nfrom cafe.bill import fee\n{top}\n\ndef test_fee():\n    {body}\n"
    return {**FEE, "tests/test_fee.py": text}


def test_a_file_that_an_earlier_run_read_to_its_end_proves_nothing(repo):
    change = with_test("NAMES = open('tests/names.txt')", "assert len([fee(len(line)) for line in NAMES]) == 2")
    assert "proof/unproven" in rules(repo.propose(change, {"tests/names.txt": "a\nb\n"}).rung("proof"))


def assert_passes_three_times(repo, **options):
    with open_ruled(Options(repo.root, "main", use_cache=False, **options)) as context:
        tests = ["tests/test_fee.py::test_fee"]
        with context.executor.warm(context.change.head, tests):
            runs = [context.executor.run(Experiment(context.change.head, tests)) for _ in range(3)]
    assert [(list(run.results), run.failures) for run in runs] == [(tests, {})] * 3


@pytest.mark.parametrize("name", STORES)
def test_a_store_that_is_emptied_at_import_is_empty_in_each_run(repo, name):
    assert_passes_three_times(repo.propose(with_test(*STORES[name])))


@pytest.mark.skipif(not forking.can_fork(), reason="needs Linux")
def test_a_log_printed_output_and_temporary_files_do_not_end_the_forking(repo):
    top = "import os\nlog = open('cafe.log', 'w')\nPID = os.getpid()"
    body = "print(fee(1), tempfile.mkdtemp())\n    print(1, file=log, flush=True)\n    assert PID != os.getpid()"
    assert_passes_three_times(repo.propose(with_test(top, body)))


@needs_supervisor
def test_a_connection_that_is_opened_at_import_is_new_in_each_run(repo):
    with answering_seven() as (port, _):  # it serves one connection at a time, and answers each once
        top = f"import socket\nserver = socket.create_connection(('127.0.0.1', {port}), timeout=20)"
        body = "server.sendall(b'?')\n    assert int(server.recv(1)) == fee(0)"
        assert_passes_three_times(repo.propose(with_test(top, body)), disposable=f"127.0.0.1:{port}")


@pytest.mark.skipif(not forking.can_fork(), reason="needs Linux")
def test_a_process_that_cannot_fork_gives_up_the_lock_that_it_took_at_import(repo):
    top = (
        "import fcntl, threading\nlock = open('cafe.lock', 'w')\nfcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    )
    assert_passes_three_times(repo.propose(with_test(top, "assert fee(1) == 10")))
