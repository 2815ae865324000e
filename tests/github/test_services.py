"""The action on a project whose tests use a service of the job."""

import pytest
from actions import settings
from servers import needs_supervisor, running_postgres
from variations import slow

NEW_TEST = {
    "cafe/notes.py": "def answer(db):\n    return db.execute('select 7').fetchone()[0]\n",
    "tests/test_notes.py": """
        import os

        import psycopg

        from cafe.notes import answer

        def test_answer():
            with psycopg.connect(os.environ["DATABASE_URL"]) as db:
                assert answer(db) == 7
    """,
}


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@needs_supervisor
@pytest.mark.parametrize(
    ("machine", "is_named", "verdict"),
    [("github-hosted", False, "pass"), ("self-hosted", False, "hold"), slow("self-hosted", True, "pass")],
)
def test_a_service_is_used_on_a_hosted_runner_or_if_it_is_named(
    runner, repo, github, postgres, machine, is_named, verdict
):
    repo.propose(NEW_TEST, settings(keep=["tests", "proof"]))
    runner.open()
    env = {"RUNNER_ENVIRONMENT": machine, "DATABASE_URL": postgres.url("postgres", host="localhost")}
    step = runner.run(env=env, disposable=f"localhost:{postgres.port}" if is_named else "")
    assert step.outputs["verdict"] == verdict
    assert (str(postgres.port) in github.comments[0]["body"]) == (verdict == "hold")
