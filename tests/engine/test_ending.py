"""A run always ends, and leaves no process and no temporary folder."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from projects import BUG, TESTS, append
from variations import slow

from gatekeeper.engine import ladder
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.system import cancellation

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
QUICK = {"gatekeeper.toml": "[lint]\nenabled = false\n[mypy]\nenabled = false\n"}


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def is_gone(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def test_a_time_out_stops_a_rung_that_is_busy_computing(repo):
    stopped = [threading.Event(), threading.Event()]

    def spin(done):
        try:
            while True:
                pass
        finally:
            done.set()

    with open_context(Options(repo.propose({}).root, "main")) as context:
        result = ladder.attempt("integrity", lambda _: cancellation.parallel(spin, stopped, 2), context, 0.1)
    assert result.status == "error"
    assert "raise [integrity] timeout" in result.summary
    assert all(done.wait(30) for done in stopped)


@linux_only
def test_a_daemon_with_its_own_session_and_no_environment_does_not_outlive_the_run(repo, tmp_path):
    test = f"""
        def test_daemon():
            import subprocess
            script = "/bin/sleep 100 >/dev/null 2>&1 & echo $! > {tmp_path}/pid"
            subprocess.run(["/bin/sh", "-c", script], env={{}}, start_new_session=True)
    """
    assert repo.propose({TESTS: append(test)}).rung("tests").status == "pass"
    assert eventually(lambda: is_gone((tmp_path / "pid").read_text().strip()))


def test_repeated_interrupts_leave_no_temporary_folder(repo, tmp_path):
    test = f"""
        def test_litter(tmp_path):
            import time
            for n in range(3000):
                (tmp_path / str(n)).touch()
            open("{tmp_path}/started", "w").close()
            time.sleep(100)
    """
    repo.propose({TESTS: append(test)}, QUICK)
    (tmp_path / "tmp").mkdir()
    command, env = [sys.executable, "-P", "-m", "gatekeeper", "check"], {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(command, cwd=repo.root, env=env, stderr=subprocess.PIPE, text=True) as gate:
        assert eventually((tmp_path / "started").exists)
        while gate.poll() is None:
            gate.send_signal(signal.SIGINT)
            time.sleep(0.005)
        assert gate.stderr.read().strip() == "gatekeeper: interrupted"
    assert os.listdir(tmp_path / "tmp") == []


@pytest.mark.slow
@pytest.mark.parametrize(("head", "code"), [slow({}, 0), (BUG, 1)])
def test_a_closed_output_pipe_does_not_change_the_exit_code(repo, head, code):
    reader, writer = os.pipe()
    os.close(reader)
    done = repo.propose(head, QUICK).cli("check", capture_output=False, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == code


@pytest.mark.slow
@linux_only
def test_a_test_that_needs_a_native_thread_is_proven_in_a_fresh_process(repo):
    # Like a compiled library's, this thread is unknown to the `threading` module.
    test = """
        import _thread, queue

        from cafe.bill import tip

        asked, answered = queue.SimpleQueue(), queue.SimpleQueue()
        _thread.start_new_thread(lambda: [answered.put(asked.get()) for _ in range(9)], ())

        def test_through_the_pool():
            asked.put(tip(200, 10))
            assert answered.get(timeout=5) == 20
    """
    assert repo.propose({"tests/test_pool.py": test}).rung("proof").summary == "1 of 1 new test proven"


def test_the_scratch_folder_is_removed_even_if_the_workspace_cannot_be_closed(repo, monkeypatch):
    def fail(_):
        raise OSError("cannot close")

    opened = open_context(Options(repo.propose({}).root, "main"))
    with pytest.raises(OSError, match="cannot close"), opened as context:
        monkeypatch.setattr(type(context.workspace), "close", fail)
    assert not context.workspace.scratch.exists()
