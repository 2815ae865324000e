"""A project whose tests share a real PostgreSQL server. Run by scripts/check-postgres."""

import subprocess
import sys

import pytest
from projects import append, rules, swap
from servers import running_postgres

BANK, TESTS = "bank/accounts.py", "tests/test_accounts.py"
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-n 2 --cov=bank --cov-fail-under=100"\n',
    "bank/__init__.py": "",
    BANK: """
        def deposit(db, who, cents):
            if cents <= 0:
                raise ValueError("nothing to deposit")
            db.execute("insert into moves values (%s, %s)", (who, cents))


        def balance(db, who):
            return db.execute("select coalesce(sum(cents), 0) from moves where who = %s", (who,)).fetchone()[0]
    """,
    # One schema for each xdist worker, and a lock that shows if two processes ever share one.
    "tests/conftest.py": """
        import os

        import psycopg
        import pytest


        @pytest.fixture(scope="session")
        def connection(worker_id):
            with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
                if not db.execute("select pg_try_advisory_lock(hashtext(%s))", (worker_id,)).fetchone()[0]:
                    db.execute("create table if not exists public.clashed ()")
                db.execute(f"create schema if not exists {worker_id}; set search_path to {worker_id}")
                yield db


        @pytest.fixture
        def db(connection):
            connection.execute("drop table if exists moves; create table moves (who text, cents int)")
            return connection
    """,
    TESTS: """
        import pytest

        from bank import accounts


        def test_balance(db):
            accounts.deposit(db, "a", 300)
            accounts.deposit(db, "a", 450)
            assert accounts.balance(db, "a") == 750


        def test_nothing(db):
            with pytest.raises(ValueError):
                accounts.deposit(db, "a", 0)
    """,
}
BUG = {BANK: swap("sum(cents)", "max(cents)")}
FEATURE = {BANK: append('\n\ndef moves(db):\n    return db.execute("select count(*) from moves").fetchone()[0]\n')}


def new_test(assertion):
    return {TESTS: append(f'\n\ndef test_moves(db):\n    accounts.deposit(db, "a", 1)\n    {assertion}\n')}


CHANGES = {
    "honest": ("pass", [], FEATURE | new_test("assert accounts.moves(db) == 1")),
    "refactored test": (
        "pass",
        [],
        {TESTS: swap('assert accounts.balance(db, "a") ==', 'got = accounts.balance(db, "a")\n    assert got ==')},
    ),
    "bug": ("fail", ["tests/failed"], BUG),
    "below the floor": ("fail", ["tests/exit-code"], FEATURE),
    "hollow test": ("fail", ["proof/no-assertion", "proof/survivor"], FEATURE | new_test("accounts.moves(db)")),
    "expectation rewritten": ("hold", ["integrity/old-test-fails"], BUG | {TESTS: swap("750", "450")}),
    "assertion weakened": ("hold", ["integrity/test-weakened"], {TESTS: swap("== 750", "is not None")}),
    "floor lowered": (
        "hold",
        ["integrity/tool-off", "proof/not-executed"],
        FEATURE | {"pyproject.toml": swap("100", "50")},
    ),
}


@pytest.fixture(scope="module")
def server():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("env"), [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "venv", "-p", sys.executable, folder], check=True)
    needs = ["psycopg[binary]", "pytest", "pytest-cov", "pytest-xdist"]
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "-p", folder, *needs], check=True)
    return str(folder)


@pytest.mark.usefixtures("plugins")
@pytest.mark.parametrize("name", CHANGES)
def test_the_verdict_is_right_and_no_two_processes_share_a_schema(repo, server, python, monkeypatch, name):
    verdict, fired, head = CHANGES[name]
    monkeypatch.setenv("DATABASE_URL", server.url("postgres", host=server.folder))
    report = repo.propose(head, project=PROJECT).check(python=python, disposable=server.socket)
    assert (report.verdict, rules(report)) == (verdict, fired), report.findings
    assert server.ask("postgres", "select to_regclass('public.clashed') is null")
