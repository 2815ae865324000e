"""Experiments leave the user's services alone, and what could not be checked for that reason gives one hold."""

import json
import textwrap

import pytest
from projects import SOURCE, TESTS, append, rules, swap
from servers import KERNELS, answering_seven, free_port, imitate, needs_supervisor, running_postgres, running_redis
from variations import slow, slow_except

import gatekeeper

pytestmark = needs_supervisor
HOLD = "tests/needs-service"
QUICK = {"gatekeeper.toml": "[lint]\nenabled = false\n[mypy]\nenabled = false\n[smoke]\nenabled = false\n"}
WITHOUT_INTEGRITY = {"gatekeeper.toml": QUICK["gatekeeper.toml"] + "[integrity]\nenabled = false\n"}


@pytest.fixture
def kernel(request, monkeypatch):
    imitate(request.param, monkeypatch)
    return request.param


def blocking(report):
    return [found for found in report.findings if found.severity != "warn"]


def the_hold(report):
    assert (report.verdict, [found.rule for found in blocking(report)]) == ("hold", [HOLD]), report.findings
    return blocking(report)[0]


# PostgreSQL, through libpq.


@pytest.fixture(scope="module")
def _postgres():
    with running_postgres() as server:
        for name in ("dev", "test"):
            server.ask("postgres", f"create database {name}")
            server.ask(name, "create table notes (owner text)")
        yield server


@pytest.fixture
def postgres(_postgres, monkeypatch):
    _postgres.ask("test", "truncate notes")
    _postgres.ask("dev", "truncate notes; insert into notes select 'real' from generate_series(1, 50)")
    monkeypatch.setenv("NOTES_URL", _postgres.url("{}"))
    return _postgres


def real_rows(postgres):
    return postgres.ask("dev", "select count(*) from notes where owner = 'real'")


NOTES = {
    "cafe/notes.py": """
        import os

        import psycopg

        def connect(testing=False):
            name = "test" if testing else "dev"
            return psycopg.connect(os.environ["NOTES_URL"].format(name), autocommit=True)

        def count(db):
            return db.execute("select count(*) from notes").fetchone()[0]
    """,
    "tests/test_notes.py": """
        import pytest

        from cafe.notes import connect, count

        @pytest.fixture
        def db():
            with connect(testing=True) as db:
                db.execute("truncate notes")
                yield db

        def test_count(db):
            db.execute("insert into notes values ('a')")
            assert count(db) == 1
    """,
}


@pytest.mark.parametrize("kernel", slow_except(["this kernel"], among=KERNELS), indirect=True)
def test_a_mutant_cannot_pick_the_development_database(repo, postgres, kernel):
    hold = the_hold(repo.propose(NOTES, QUICK).check())
    assert real_rows(postgres) == 50
    assert (postgres.address in hold.message) == (kernel in ("this kernel", "Debian 12"))
    assert "tests/test_notes.py" in hold.detail


@pytest.mark.parametrize("kernel", slow_except(["this kernel", "no sandbox"], among=KERNELS), indirect=True)
def test_the_old_fixture_cannot_empty_the_development_database(repo, postgres, kernel):
    base = NOTES | {"tests/test_notes.py": NOTES["tests/test_notes.py"].replace("testing=True", "")}
    the_hold(repo.propose({"tests/test_notes.py": NOTES["tests/test_notes.py"]}, QUICK | base).check())
    assert real_rows(postgres) == 50


@pytest.mark.parametrize(
    ("rung", "edit"),
    [("integrity", swap("== 1", "!= 0")), slow("proof", append("\ndef test_none(db):\n    assert count(db) == 0\n"))],
)
def test_tests_that_a_refusal_to_libpq_hides_are_held_where_it_cannot_be_seen(repo, postgres, monkeypatch, rung, edit):
    imitate("no supervisor", monkeypatch)
    conftest = "from cafe.notes import connect\ntry:\n    connect(True).close()\nexcept Exception:\n    collect_ignore = ['test_notes.py']\n"
    result = repo.propose({"tests/test_notes.py": edit}, NOTES | {"tests/conftest.py": conftest}).rung(rung)
    assert (result.status, rules(result)) == ("hold", [HOLD])


@pytest.mark.slow
def test_a_database_on_a_socket_is_refused_until_it_is_called_disposable(repo, postgres, monkeypatch):
    monkeypatch.setenv("NOTES_URL", postgres.url("{}", host=postgres.folder))
    assert postgres.socket in the_hold(repo.propose(NOTES, QUICK).check(disposable=postgres.address)).message
    assert real_rows(postgres) == 50
    assert repo.rung("proof", disposable=postgres.socket).summary == "1 of 1 new test proven"


@pytest.mark.slow
def test_replay_does_not_run_an_old_commit_against_the_database(repo, postgres):
    old = NOTES | {"tests/test_notes.py": NOTES["tests/test_notes.py"].replace("testing=True", "")}
    [report] = json.loads(repo.propose(old, QUICK).cli("replay", "HEAD", "--format", "json").stdout)
    holds = [found["rule"] for rung in report["rungs"] for found in rung["findings"] if found["severity"] != "warn"]
    assert (report["verdict"], holds, real_rows(postgres)) == ("hold", [HOLD], 50)


@pytest.mark.slow
def test_doctor_lists_the_services_and_harms_none(repo, postgres):
    repo.propose(QUICK | NOTES | {TESTS: None})
    done = repo.cli("doctor")
    assert f"{postgres.address}, connected to in 1 test; experiments may not reach it" in done.stdout
    assert (done.returncode, real_rows(postgres)) == (1, 50)
    done = repo.cli("doctor", "--disposable", postgres.address)
    assert f"an experiment's own servers, {postgres.address}\n" in done.stdout
    assert (done.returncode, "experiments may reach it" in done.stdout) == (0, True)


@pytest.mark.slow
def test_a_probe_may_use_only_a_disposable_database(repo, postgres, tmp_path):
    settings = {"gatekeeper.toml": '[sandbox]\nnetwork = true\nprobe_variables = ["NOTES_URL"]\n'}
    repo.propose({"cafe/notes.py": swap("[0]", "[0] + 1")}, NOTES | settings)
    (probe := tmp_path / "probe.py").write_text(textwrap.dedent(NOTES["tests/test_notes.py"]))
    refused = repo.cli("compare", probe, "--base", "main")
    assert (refused.returncode, postgres.address in refused.stdout) == (3, True)
    assert repo.cli("compare", probe, "--base", "main", "--disposable", postgres.address).returncode == 1


# Redis.


CACHE = {
    "cafe/cache.py": """
        def clear(client, prefix):
            count = 0
            for key in client.scan_iter():
                if key.decode().startswith(prefix):
                    count += client.delete(key)
            return count
    """,
    "tests/test_cache.py": """
        import os

        import redis

        from cafe.cache import clear

        def test_clear():
            client = redis.Redis("127.0.0.1", int(os.environ["PORT"]), retry=None)
            client.set("pytest:a", 1)
            assert clear(client, "pytest:") == 1
    """,
}


@pytest.mark.parametrize("kernel", slow_except(["no supervisor"], among=KERNELS), indirect=True)
def test_a_mutant_cannot_delete_other_keys(repo, monkeypatch, kernel):
    with running_redis() as (port, client):
        monkeypatch.setenv("PORT", str(port))
        client.mset({f"user:{n}": "x" for n in range(20)})
        hold = the_hold(repo.propose(CACHE, QUICK).check())
        assert client.dbsize() == 20
    assert f"127.0.0.1:{port}" in hold.message


# A small server of our own, which is quicker.


@pytest.fixture
def service(monkeypatch):
    """Its address, and what it has been sent."""
    with answering_seven() as (port, received):
        monkeypatch.setenv("PORT", str(port))
        yield f"127.0.0.1:{port}", received


CLIENT = {
    "cafe/db.py": """
        import os, socket

        def query(text):
            with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as client:
                client.sendall(text)
                return int(client.recv(10))

        def is_up():
            try:
                return bool(query(b"ping"))
            except OSError:
                return False
    """
}
DB_TESTS = "tests/test_db.py"
PREAMBLES = {
    "in the test": "",
    "at import": "query(b'ping')",
    "a mark skips without it": "pytestmark = pytest.mark.skipif(not is_up(), reason='no server')",
    "the file skips without it": "if not is_up():\n    pytest.skip('no server', allow_module_level=True)",
    "a conftest file ignores it": "",
    "a hook drops it": "",
    "a fixture skips without it": "@pytest.fixture(autouse=True, scope='session')\ndef up():\n    if not is_up():\n        pytest.skip('no server')",
}


CONFTESTS = {
    "a conftest file ignores it": "collect_ignore = [] if is_up() else ['test_db.py']",
    "a hook drops it": "def pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if 'test_db' not in i.nodeid or is_up()]",
}


def using_service(how="in the test"):
    imports = "import time\nimport pytest\nfrom cafe.bill import tip\nfrom cafe.db import is_up, query\n"
    test = "def test_old():\n    assert tip(100 * query(b'select'), 10) == 70\n"
    conftest = {"tests/conftest.py": f"from cafe.db import is_up\n{CONFTESTS[how]}\n"} if how in CONFTESTS else {}
    return QUICK | CLIENT | conftest | {DB_TESTS: f"{imports}\n{PREAMBLES.get(how, how)}\n\n{test}"}


NEW = {DB_TESTS: append("\ndef test_new():\n    assert tip(10, 10 * query(b'select')) == 7\n")}
WEAKENED_AND_NEW = {DB_TESTS: lambda text: NEW[DB_TESTS](text).replace("== 70", "is not None").replace("== 7", "> 0")}


@pytest.mark.parametrize("how", slow_except(["in the test"], among=PREAMBLES))
def test_edited_and_new_tests_give_one_hold_and_are_checked_once_it_is_disposable(repo, service, how):
    address, received = service
    report = repo.propose(WEAKENED_AND_NEW, using_service(how)).check()
    assert address in the_hold(report).message
    assert (report.rung("integrity").status, report.rung("proof").status) == ("hold", "hold")
    assert received.count(b"select") == 2  # the project's own run
    report = repo.check(disposable=address)
    assert (rules(report), report.rung("proof").summary) == (["integrity/test-weakened"], "1 of 1 new test proven")


@pytest.mark.parametrize("how", slow_except(["a conftest file ignores it"], among=PREAMBLES))
@pytest.mark.parametrize(
    "edit", [None, slow(swap("def test_old", "@pytest.mark.skip\ndef test_old"))], ids=["gone", "skip"]
)
def test_losing_a_test_that_needs_a_service_is_never_a_pass(repo, service, how, edit):
    assert repo.propose({DB_TESTS: edit}, using_service(how)).rung("integrity").status == "hold"


@pytest.mark.slow
@pytest.mark.parametrize("how", slow_except(["at import"], among=PREAMBLES))
def test_a_change_that_no_such_test_concerns_passes(repo, service, how):
    head = {TESTS: append("\n\ndef test_one_guest():\n    assert share(5, 1) == 5\n")}
    report = repo.propose(head, using_service(how)).check()
    assert (report.verdict, rules(report)) == ("pass", [])


@pytest.mark.slow
def test_losing_only_the_search_for_survivors_is_a_warning(repo, service):
    source = append("\n\ndef double(n):\n    return n * 2\n")
    base = using_service() | {
        SOURCE: source,
        DB_TESTS: using_service()[DB_TESTS].replace("tip", "double").replace(", 10) == 70", ") == 1400"),
    }
    repo.propose({SOURCE: swap("n * 2", "n + n")}, base)
    result = repo.rung("proof")
    assert (result.status, rules(result)) == ("pass", [HOLD])
    repo.git("checkout", "-q", "main")
    repo.commit({"gatekeeper.toml": append('[severity]\n"proof/survivor" = "fail"\n')})
    repo.git("rebase", "-q", "main", "agent/work")
    assert repo.rung("proof").status == "hold"


@pytest.mark.slow
def test_a_bug_that_such_a_test_catches_still_fails(repo, service):
    report = repo.propose({DB_TESTS: swap("== 70", "== 71")}, using_service()).check()
    assert (report.verdict, "tests/failed" in rules(report)) == ("fail", True)


@pytest.mark.slow
def test_a_client_that_retries_for_ever_is_ended(repo, service):
    waits = "@pytest.fixture(autouse=True)\ndef up():\n    while not is_up():\n        time.sleep(0.05)"
    assert service[0] in the_hold(repo.propose(NEW, using_service(waits)).check()).message


def test_a_mutant_gets_no_service_when_its_test_needs_none(repo, service):
    guarded = "\n\ndef total(n, store=False):\n    if store:\n        query(b'drop')\n    return n\n"
    head = {SOURCE: lambda text: f"from cafe.db import query\n{text}{guarded}"}
    head |= {TESTS: append("\n\ndef test_total():\n    from cafe.bill import total\n    assert total(2) == 2\n")}
    result = repo.propose(head, CLIENT).rung("proof", disposable=service[0])
    assert (result.status, result.summary, service[1]) == ("pass", "1 of 1 new test proven", [])


@pytest.mark.parametrize("how", [slow("the variable"), slow("a hosted runner"), "the setting"])
def test_other_ways_to_allow_a_service(repo, service, monkeypatch, how):
    env = {
        "the variable": {"GATEKEEPER_DISPOSABLE": service[0]},
        "a hosted runner": {"GITHUB_ACTIONS": "true", "RUNNER_ENVIRONMENT": "github-hosted"},
    }
    for name, value in env.get(how, {}).items():
        monkeypatch.setenv(name, value)
    settings = {"gatekeeper.toml": "[sandbox]\nnetwork = true\n"} if how == "the setting" else {}
    result = repo.propose(NEW, using_service() | settings).rung("proof")
    assert (result.status, result.summary) == ("pass", "1 of 1 new test proven")


@pytest.mark.slow
def test_a_change_cannot_open_the_network_for_itself(repo, service):
    """Its settings are tried because the base's stop it."""
    base = using_service() | {"gatekeeper.toml": "[mypy]\nenabled = false\n"}
    head = NEW | {
        "gatekeeper.toml": QUICK["gatekeeper.toml"] + "[sandbox]\nnetwork = true\n",
        SOURCE: append("import os\n"),
    }
    assert rules(repo.propose(head, base).check()) == ["integrity/gate-changed", HOLD]


@pytest.mark.slow
def test_the_cache_forgets_neither_the_hold_nor_the_users_word(repo, service):
    repo.propose(NEW, using_service() | WITHOUT_INTEGRITY)
    verdicts = [repo.check(use_cache=True, disposable=named).verdict for named in ("", service[0], "")]
    assert verdicts == ["hold", "pass", "hold"]
    assert repo.write({"NOTES": "x"}).check(use_cache=True).verdict == "hold"


@pytest.mark.slow
def test_an_agent_is_not_sent_back_nor_told_how_to_lift_the_hold(repo, service):
    repo.propose(NEW, using_service() | WITHOUT_INTEGRITY)
    event = json.dumps({"session_id": "s", "cwd": str(repo.root), "stop_hook_active": False})
    reply = repo.cli("hook", "--base", "main", input=event).stdout
    assert "decision" not in json.loads(reply)
    at_commit = repo.cli("hook", "--pre-commit", "--base", "main").stdout
    for text in (reply, at_commit, gatekeeper.check(repo.root, base="main").feedback):
        assert service[0] in text
        assert "disposable" not in text.lower()
    assert "GATEKEEPER_DISPOSABLE" in repo.cli("check", "--base", "main").stdout


def test_a_wrong_address_is_a_usage_error(repo):
    done = repo.propose({}).cli("check", "--disposable", "localhost")
    assert (done.returncode, "HOST:PORT" in done.stderr) == (2, True)


@pytest.mark.parametrize("port", ["0", slow("free_port()")])
def test_a_test_that_starts_its_own_server_is_proven_with_no_setting(repo, port):
    test = f"""
        import os, socket, threading
        from cafe.db import query

        def free_port():
            with socket.create_server(("127.0.0.1", 0)) as unused:
                return unused.getsockname()[1]

        def test_query(monkeypatch):
            server = socket.create_server(("127.0.0.1", {port}))
            monkeypatch.setenv("PORT", str(server.getsockname()[1]))
            threading.Thread(target=lambda: (c := server.accept()[0], c.recv(1), c.sendall(b"3")), daemon=True).start()
            assert query(b"?") == 3
    """
    result = repo.propose({DB_TESTS: test}, CLIENT).rung("proof")
    assert (result.status, result.summary) == ("pass", "1 of 1 new test proven")


def verifier(first_line):
    return {
        "verifiers/ok/verify.sh": f'#!/bin/sh\n# Says ok.\n{first_line}\ngrep -q ok "$1" || {{ echo no; exit 1; }}\n',
        "verifiers/ok/good/a.txt": "ok\n",
        "verifiers/ok/bad/b.txt": "no\n",
    }


ASKS = "python -c 'from cafe.db import query; query(b\"x\")'"


@pytest.mark.slow
@pytest.mark.parametrize(
    "first_line",
    [f"{ASKS} || exit 1", f"{ASKS} || exit 0", f'grep -q ok "$1" || {ASKS} || exit 1'],
    ids=["rejects without it", "accepts without it", "only for a bad case"],
)
def test_a_verifiers_cases_reach_only_a_disposable_service(repo, service, first_line):
    address, received = service
    result = repo.propose(verifier(first_line), CLIENT).rung("verifiers")
    assert (result.status, [found.rule for found in result.findings], received) == ("hold", [HOLD], [])
    assert address in repo.cli("verifier", "test").stdout
    assert repo.rung("verifiers", disposable=address).summary == "1 proven"


@pytest.mark.parametrize("kernel", KERNELS, indirect=True)
def test_a_verifiers_cases_reach_no_service_on_any_kernel(repo, service, kernel):
    result = repo.propose(verifier(f"{ASKS} || exit 1"), CLIENT).rung("verifiers")
    assert (result.status, rules(result), service[1]) == ("hold", [HOLD], [])


@pytest.mark.slow
def test_a_verifier_that_does_without_a_service_is_proven(repo, service):
    assert repo.propose(verifier(f"{ASKS} 2>/dev/null"), CLIENT).rung("verifiers").summary == "1 proven"
    assert service[1] == []


@pytest.mark.slow
def test_a_test_that_unittest_skips_on_both_sides_needs_no_service(repo, service):
    case = """
        import unittest
        from cafe.db import query

        class Slow(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                query(b"ping")

            @unittest.skipUnless(False, "too slow")
            def test_slow(self):
                self.assertEqual(query(b"select"), 7)
    """
    result = repo.propose({SOURCE: append("# More.\n")}, CLIENT | {DB_TESTS: case}).rung("integrity")
    assert (result.status, rules(result)) == ("pass", [])


@pytest.mark.parametrize(("path", "status"), [slow("README.md", "pass"), (SOURCE, "hold")])
def test_a_skip_after_using_a_service_holds_only_a_change_that_could_cause_it(repo, service, path, status):
    skips = {
        DB_TESTS: using_service()[DB_TESTS] + "\ndef test_later():\n    query(b'version')\n    pytest.skip('too old')\n"
    }
    result = repo.propose({path: append("MORE = 1\n")}, using_service() | skips | {"README.md": ""}).rung("integrity")
    assert (result.status, rules(result)) == (status, [HOLD])


@pytest.mark.slow
def test_a_new_skip_is_named_beside_the_hold(repo, service):
    result = repo.propose({DB_TESTS: swap("def test_old", "@pytest.mark.skip\ndef test_old")}, using_service()).rung(
        "integrity"
    )
    assert rules(result) == ["integrity/test-lost", HOLD]


@pytest.mark.parametrize("when", ["in a fixture", "at import"])
@pytest.mark.slow
def test_a_test_that_waits_without_end_for_its_own_server_on_a_fixed_port_is_proven(repo, monkeypatch, when):
    server = "import os, socket\ns = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))\nopen(os.environ['TMPDIR'] + f'/up{os.getppid()}', 'w')\nwhile True:\n    c = s.accept()[0]; c.recv(9); c.sendall(b'3')\n"
    start = f"child = subprocess.Popen([sys.executable, '-c', {server!r}])"
    wait = "while not os.path.exists(os.environ['TMPDIR'] + f'/up{os.getpid()}'): time.sleep(0.02)"
    set_up = {
        "in a fixture": f"@pytest.fixture(autouse=True)\ndef up():\n    {start}\n    {wait}\n    yield\n    child.kill()\n    child.wait()",
        "at import": f"os.environ['PORT'] = str(socket.create_server(('127.0.0.1', 0)).getsockname()[1])\n{start}\n{wait}",
    }
    test = f"import os, socket, subprocess, sys, time, pytest\nfrom cafe.db import query\n{set_up[when]}\n\ndef test_query():\n    assert query(b'?') == 3\n"
    monkeypatch.setenv("PORT", str(free_port()))
    result = repo.propose({DB_TESTS: test}, CLIENT).rung("proof")
    assert (result.status, result.summary) == ("pass", "1 of 1 new test proven")


def test_replay_holds_a_commit_whose_tests_are_left_out_for_want_of_a_service(repo, service):
    repo.propose({"README.md": "Cafe"}, using_service("a conftest file ignores it"))
    [report] = json.loads(repo.cli("replay", "HEAD", "--format", "json").stdout)
    assert report["verdict"] == "hold"
