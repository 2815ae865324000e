"""The gate's job, as `init` writes it from the job that runs a project's tests."""

import subprocess
import textwrap

import pytest
import yaml

from gatekeeper.github.existing_ci.choice import choose
from gatekeeper.github.existing_ci.placing import Place
from gatekeeper.github.workflows import Workflows, for_the_container, for_the_runner
from gatekeeper.repo.git import Git
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows import statements
from gatekeeper.repo.workflows.files import Files

CI = ".github/workflows/ci.yml"
POSTGRES = {"db": {"image": "postgres:17", "ports": ["15432:5432"]}}
FINDS_PYTHON = "Find the Python that runs the tests"


def ci(*steps, on="pull_request", **job):
    """A workflow with one job. A step that is text is its `run`."""
    written = [{"run": textwrap.dedent(step).strip()} if isinstance(step, str) else step for step in steps]
    job = {"runs-on": "ubuntu-latest", **job, "steps": [{"uses": "actions/checkout@v4"}, *written]}
    return yaml.safe_dump({"on": on, "jobs": {"test": job}}, sort_keys=False)


class Written:
    def __init__(self, repo, files, project="", place=None):
        repo.commit({CI: files} if isinstance(files, str) else files)
        self.choice = choose(Files(Tree.of(Git.find(repo.root), "HEAD")), project, "main", place, "you said so")
        self.texts = Workflows("a/gate@v1", self.choice.project, audit=True, setup=self.choice.setup).files()
        self.text = next(iter(self.texts.values()))
        self.jobs = yaml.safe_load(self.text)["jobs"]
        self.job = self.jobs.get("check") or self.jobs["gate"]
        self.gate = next(step for step in self.job["steps"] if step.get("id") == "gate")
        self.said = "\n".join([*self.choice.said, *self.choice.to_do])

    @property
    def copied(self):
        """What each step between the checkout and the gate is called, uses or runs."""
        steps = self.choice.setup.steps
        return [step.get("name") or step.get("uses") or step["run"].strip() for step in steps]

    @property
    def finding_python(self):
        return next(step for step in self.job["steps"] if step.get("name") == FINDS_PYTHON)


def test_a_job_with_a_service_is_copied_to_the_runner_without_secrets_checks_or_deployments(repo):
    env = {"DATABASE_URL": "postgres://localhost/shop", "PAYMENT_KEY": "${{ secrets.PAYMENT_KEY }}"}
    tests = {"run": "pytest", "env": {"DEBUG": "0"}}
    steps = ("npm ci", "ruff check .", "./deploy.sh staging", "pip install -e .", tests, "twine upload dist/*")
    written = Written(repo, ci(*steps, services=POSTGRES, env=env))
    assert (written.gate["uses"], written.gate["with"]["install"]) == ("a/gate/runner@v1", "none")
    assert (written.job["services"], written.job["env"]) == (POSTGRES, {"DATABASE_URL": "postgres://localhost/shop"})
    assert (written.copied, written.gate["env"]) == (["npm ci", "pip install -e .", FINDS_PYTHON], {"DEBUG": "0"})
    assert not any(word in text for word in ("secrets.", "deploy", "twine") for text in written.texts.values())
    assert all(word in written.said for word in ("`db`", "PAYMENT_KEY", "ruff check", "deploy.sh", "twine upload"))


def test_the_job_that_runs_the_projects_steps_cannot_write_and_the_others_run_none(repo):
    written = Written(repo, ci("npm ci", "pytest"))
    assert "write" not in written.job["permissions"].values()
    assert [name for name, job in written.jobs.items() if "npm ci" in str(job)] == ["check"]
    assert written.gate["with"]["publish"] is False


def test_a_job_that_needs_only_python_packages_gets_the_container(repo):
    python = {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}}
    matrix = {"os": ["windows-latest", "ubuntu-latest"], "python": ["3.9", "3.10", "pypy3.11", "3.15-dev"]}
    job = {"runs-on": "${{ matrix.os }}", "strategy": {"matrix": matrix}, "env": {"TZ": "UTC"}}
    written = Written(repo, ci(python, "python -m pip install -e '.[all]'\nflake8 .", "pytest", **job))
    assert (written.gate["uses"], written.job["runs-on"], written.copied) == ("a/gate@v1", "ubuntu-latest", [])
    for job in (written.job, written.jobs["cache"]):
        given = next(step["with"] for step in job["steps"] if step.get("uses") == "a/gate@v1")
        assert (given["python-version"], given["install"]) == ("3.10", "python -m pip install -e '.[all]'")
        assert job["env"] == {"TZ": "UTC"}
    assert "nothing but Python packages" in written.said


def test_only_the_job_that_checks_builds_the_image(repo):
    written = Written(repo, ci("pytest"))
    assert [name for name, job in written.jobs.items() if "a/gate@v1" in str(job)] == ["gate", "cache"]
    assert written.job["if"] == "needs.triage.outputs.needs-check == 'true'"
    assert "a/gate@v1" not in written.texts[".github/workflows/gatekeeper-forks.yml"]


@pytest.mark.parametrize(
    ("command", "files", "python"),
    [
        ("python -m pytest -x", {}, "python"),
        ("uv run --frozen --group test pytest", {}, "uv run --frozen --group test python"),
        ("uv run --python python3.12 coverage run -m pytest", {}, "uv run --python python3.12 python"),
        ("poetry run python manage.py test", {}, "poetry run python"),
        ("xvfb-run -a .venv/bin/pytest", {}, ".venv/bin/python"),
        ("`which django-admin` test", {}, "python"),
        ("uv run bash scripts/t.sh", {"scripts/t.sh": "set -e\ncoverage run -m pytest\n"}, "uv run python"),
        ("make ci", {"Makefile": "RUN = pdm run\nci: unit\nunit:\n\t@$(RUN) pytest\n"}, "pdm run python"),
        ("just test", {"justfile": "test:\n    pipenv run pytest\n"}, "pipenv run python"),
        ("tox -e py", {}, None),
        ("uv run --with pytest pytest", {}, None),
        ("hatch test", {}, None),
        ("make test", {"Makefile": "test:\n\tpip install . && pytest\n"}, None),
        ("docker compose run --rm web pytest", {}, None),
    ],
)
def test_the_tests_python_is_found_as_their_command_finds_it_or_else_the_gate_installs(repo, command, files, python):
    written = Written(repo, {CI: ci(command, services=POSTGRES), **files})
    assert "services" in written.job
    if python:
        assert written.finding_python["run"].partition(" -c ")[0] == python
    else:
        assert (written.copied, "install" in written.gate["with"]) == ([], False)


@pytest.mark.parametrize(
    "command",
    ["pip install pytest", "echo pytest", "tox -e lint", "npm test", "docker compose run e2e playwright test"],
)
def test_a_command_that_runs_no_python_tests_is_not_taken_for_them(repo, command):
    written = Written(repo, ci(command, services=POSTGRES))
    assert ("services" in written.job, "No job" in written.said) == (False, True)


def test_what_the_test_step_does_before_its_tests_is_kept_and_runs(repo, tmp_path):
    script = """
        export MODE=ci
        if [ ! -f .env ]; then
          cat <<EOF > .env
        pytest is only text here
        EOF
        fi
        mkdir -p data && CHEAP=1 pytest --ds shop.ci && ./after.sh
    """
    written = Written(repo, ci(script))
    assert written.gate["env"] == {"MODE": "ci", "CHEAP": "1", "DJANGO_SETTINGS_MODULE": "shop.ci"}
    script = written.finding_python["run"].replace("python -c", "python3 -c")
    subprocess.run(["bash", "-ec", f"GITHUB_OUTPUT=out\n{script}"], cwd=tmp_path, check=True)
    assert ((tmp_path / ".env").read_text(), (tmp_path / "data").is_dir()) == ("pytest is only text here\n", True)
    assert (tmp_path / "out").read_text().startswith("path=/")


def test_set_up_between_two_runs_of_tests_is_kept(repo):
    written = Written(repo, ci("pytest tests/unit", "redis-server --daemonize yes", "pytest tests/integration", "ls"))
    assert written.copied == ["redis-server --daemonize yes", FINDS_PYTHON]


@pytest.mark.parametrize(
    ("step", "is_copied"),
    [
        ({"run": "python manage.py migrate"}, True),
        ({"run": "npx prisma migrate deploy"}, True),
        ({"run": "cargo build --release"}, True),
        ({"run": "npm ci", "env": {"NPM_TOKEN": "${{ secrets.NPM }}"}}, True),
        ({"uses": "actions/setup-node@v4", "with": {"token": "${{ github.token }}"}}, True),
        ({"run": "date +%Y%m%d %TITLE% > day"}, True),
        ({"run": "curl -H 'Key: ${{ secrets.KEY }}' $URL"}, False),
        ({"run": "echo '${{ toJSON(secrets) }}' > all"}, False),
        ({"run": "echo ${{ SECRETS['Key'] }} > key"}, False),
        ({"run": "touch ${{ needs.build.outputs.name }}"}, False),
        ({"uses": "some/fetcher@v1", "with": {"key": "${{ secrets.KEY }}"}}, False),
        ({"uses": "docker/login-action@v3"}, False),
        ({"run": "docker build . && docker push shop"}, False),
        ({"run": "npm run deploy"}, False),
        ({"name": "Publish the preview", "run": "./preview"}, False),
        ({"run": "python manage.py makemigrations --check"}, False),
    ],
)
def test_which_steps_are_copied(repo, step, is_copied):
    written = Written(repo, ci(step, "pytest", services=POSTGRES))
    assert (len(written.copied) == 2, "the step" in written.said.partition("Left out:")[2]) == (
        is_copied,
        not is_copied,
    )
    assert "secrets" not in written.text.lower()
    if is_copied and "run" in step:
        assert written.job["steps"][1]["run"] == step["run"]


def test_conditions_are_settled_where_the_matrix_and_the_event_allow(repo):
    steps = (
        {"run": "brew install tea", "if": "runner.os == 'macOS'"},
        {"run": "./on-push", "if": "github.event_name == 'push'"},
        {"run": "./start ${{ matrix.db }}", "if": "matrix.db == 'mysql'"},
        {
            "id": "c",
            "uses": "actions/cache@v3",
            "with": {"path": "x", "key": "${{ matrix.db }}", "save-always": "true"},
        },
        {"run": "./build", "if": "steps.c.outputs.cache-hit != 'true' && matrix.db", "continue-on-error": True},
    )
    written = Written(repo, ci(*steps, "pytest", strategy={"matrix": {"db": ["mysql"]}}))
    start, cache, build = written.job["steps"][1:4]
    assert start == {"run": "./start mysql"}
    assert (cache["uses"].partition("@")[0], cache["with"]) == ("actions/cache/restore", {"path": "x", "key": "mysql"})
    assert (build["if"], build["continue-on-error"]) == ("${{ steps.c.outputs.cache-hit != 'true' && 'mysql' }}", True)


def test_a_secret_with_a_default_or_for_a_services_password_gets_a_made_up_value(repo):
    services = {"db": {"image": "postgres", "env": {"POSTGRES_PASSWORD": "${{ secrets.DB }}"}}}
    env = {"URL": "postgres://app:${{ secrets.DB }}@localhost", "KEY": "${{ secrets.KEY || 'test' }}"}
    written = Written(repo, ci("pytest", services=services, env=env))
    assert written.job["env"] == {"URL": "postgres://app:gatekeeper@localhost", "KEY": "test"}
    assert written.job["services"]["db"]["env"] == {"POSTGRES_PASSWORD": "gatekeeper"}


def test_tests_behind_a_reusable_workflow_and_a_composite_action_are_found(repo):
    action = {"inputs": {"db": {}}, "runs": {"steps": [{"run": "./start ${{ inputs.db }}\npytest", "shell": "bash"}]}}
    called = ci({"uses": "./.github/actions/t", "with": {"db": "${{ inputs.db }}"}}, on="workflow_call")
    caller = {"on": "pull_request", "jobs": {"t": {"uses": "./.github/workflows/t.yml", "with": {"db": "mysql"}}}}
    files = {CI: yaml.safe_dump(caller), ".github/workflows/t.yml": called}
    written = Written(repo, files | {".github/actions/t/action.yml": yaml.safe_dump(action)})
    assert written.finding_python["run"].startswith("./start mysql\npython -c")


def test_the_ordinary_job_is_preferred_to_a_nightly_or_a_browsers(repo):
    files = {".github/workflows/a.yml": ci("./nightly", "pytest", on="schedule"), CI: ci("./usual", "pytest")}
    assert Written(repo, files | {".github/workflows/e2e.yml": ci("./e2e", "pytest")}).copied[0] == "./usual"


def test_a_job_that_tests_another_jobs_build_leaves_the_install_to_the_gate(repo):
    written = Written(repo, ci({"uses": "actions/download-artifact@v4"}, "rm -r src", "pytest", services=POSTGRES))
    assert (written.copied, "install" in written.gate["with"]) == ([], False)


@pytest.mark.parametrize(("folders", "project"), [(["backend"], "backend"), (["backend", "worker"], "")])
def test_the_gate_goes_to_the_only_folder_whose_tests_run(repo, folders, project):
    steps = [{"run": "pytest", "working-directory": folder} for folder in folders]
    written = Written(repo, {CI: ci(*steps), **{f"{folder}/pyproject.toml": "" for folder in folders}})
    assert written.gate["with"].get("working-directory", "") == project


@pytest.mark.parametrize(("package", "disposable"), [("testcontainers", "/var/run/docker.sock"), ("playwright", None)])
def test_a_package_that_starts_containers_or_a_browser_needs_the_runner(repo, package, disposable):
    written = Written(repo, {CI: ci("pytest"), "requirements/dev.txt": package})
    assert (written.gate["uses"], written.gate["with"].get("disposable")) == ("a/gate/runner@v1", disposable)


def test_in_the_container_services_are_reached_by_name_and_system_packages_are_an_input(repo):
    services = {**POSTGRES, "cache": {"image": "redis:7", "ports": ["6379"]}}
    env = {"DATABASE_URL": "postgres://localhost:15432/shop", "REDIS_HOST": "127.0.0.1", "SITE": "http://localhost"}
    steps = ("sudo apt-get update && sudo apt-get install -y gettext libpq-dev", "npm ci", "python seed.py", "pytest")
    written = Written(repo, ci(*steps, services=services, env=env), place=Place.CONTAINER)
    assert written.job["env"] == {**env, "DATABASE_URL": "postgres://db:5432/shop", "REDIS_HOST": "cache"}
    assert (written.gate["with"]["system-packages"], written.copied) == ("gettext libpq-dev", ["npm ci"])
    assert "write" not in written.job["permissions"].values()
    assert all(words in written.said for words in ("you said so", "python seed.py", "out of the container's reach"))


@pytest.mark.parametrize(
    "text", ["jobs: [", "", "on: push\njobs: 3\n", "on: push\njobs: {a: {steps: [3, {run: []}]}}\n"]
)
def test_a_workflow_that_is_broken_or_odd_is_passed_over(repo, text):
    written = Written(repo, {".github/workflows/a.yml": text, CI: ci("./start", "pytest")})
    assert (written.copied[0], "does not parse" in written.said) == ("./start", text == "jobs: [")


def test_a_workflow_saved_on_windows_gives_the_same_job(repo):
    text = ci("mkdir a\nmkdir b", "pytest", services=POSTGRES)
    assert Written(repo, {CI: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()}).text == Written(repo, text).text


def test_a_script_is_split_only_between_whole_statements():
    pieces = ["for a in 1 2; do\n  if x; then y; fi\ndone", "a \\\n  b", 'python -c "\nimport a\n"', "a &&\n  b", "c"]
    assert statements.split("# comment\n" + "\n".join(pieces)) == pieces


@pytest.mark.parametrize(
    ("container", "runner"),
    [("./", "./runner"), ("a/gate@v1", "a/gate/runner@v1"), ("a/runner@v1", "a/runner/runner@v1")],
)
def test_each_action_is_found_from_the_other(container, runner):
    assert (for_the_runner(container), for_the_container(runner)) == (runner, container)


DEPLOYING_TASKS = {
    "Makefile": "staging: build\n\tkubectl apply -f k8s\nbuild:\n\tsass in.scss out.css\n",
    "package.json": '{"scripts": {"ship": "npm run build && firebase deploy", "build": "vite build"}}',
    "bin/sync": "rsync -a . web@example.com:/srv\n",
}


@pytest.mark.parametrize("command", ["make staging", "npm run ship", "bin/sync", "npx wrangler pages deploy dist"])
def test_a_deployment_behind_a_task_or_a_subcommand_is_left_out(repo, command):
    written = Written(repo, {CI: ci(command, "pytest"), **DEPLOYING_TASKS})
    assert (command in written.text, f"`{command}`: it may deploy" in written.said) == (False, True)


@pytest.mark.parametrize("command", ["make build", "npm run build", "rsync -a a/ b/", "npx prisma migrate deploy"])
def test_a_task_that_only_prepares_is_copied(repo, command):
    assert Written(repo, {CI: ci(command, "pytest"), **DEPLOYING_TASKS}).copied[0] == command


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make test", {"Makefile": "PRIVATE = 1\nexport WITH_DB = 1\ntest:\n\tpytest\n"}),
        ("tox", {"tox.ini": "[testenv]\nsetenv =\n  WITH_DB=1\n  DATA={toxinidir}/data\ncommands = pytest\n"}),
    ],
)
def test_the_variables_of_a_task_runner_reach_the_tests(repo, command, files):
    assert Written(repo, {CI: ci(command), **files}).gate["env"] == {"WITH_DB": "1"}


def test_what_make_builds_before_the_tests_is_built_before_the_gate(repo):
    makefile = "db:\n\tdocker compose up -d db\nlint:\n\truff check\ntest: lint db\n\tpytest\n"
    assert Written(repo, {CI: ci("make test"), "Makefile": makefile}).copied == ["make db"]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("set -a; source .env.ci; pytest", "`.env.ci`"),
        ("xvfb-run -a pytest", "`xvfb-run -a`"),
        ("uv run --with anyio pytest", "`uv run --with anyio`"),
    ],
)
def test_what_cannot_be_copied_from_the_test_command_is_named(repo, command, named):
    assert named in " ".join(Written(repo, ci(command)).choice.to_do)


def test_a_step_loses_only_the_filter_that_it_shares_with_the_tests(repo):
    changed, missed = "steps.filter.outputs.python == 'true'", "steps.cache.outputs.cache-hit != 'true'"
    steps = [{"if": changed, "run": "npm ci"}, {"if": missed, "run": "npm run build"}, {"if": changed, "run": "pytest"}]
    assert ["if" in step for step in Written(repo, ci(*steps)).choice.setup.steps[:2]] == [False, True]


def test_the_repositorys_own_action_gets_an_empty_input_in_place_of_a_secret(repo):
    step = {"uses": "./.github/actions/setup", "with": {"token": "${{ secrets.GITHUB_TOKEN }}"}}
    assert Written(repo, ci(step, "pytest")).choice.setup.steps[0]["with"] == {"token": ""}
