import pytest
from ci_cases import CI, GITLAB, HOOKS, MAKEFILE, NOX, POE, TOX, run, steps

from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.commands import commands_that_run


def found(files, program):
    tree = Tree(None, {}).overlay({path: text.encode() for path, text in files.items()})
    return commands_that_run(tree, program)


@pytest.mark.parametrize(
    ("files", "program"),
    [
        (steps("uv run --frozen mypy src"), "mypy"),
        (steps(".venv/bin/python -m mypy", on="workflow_call"), "mypy"),
        (steps("${{ matrix.tool }} .", extra="strategy: {matrix: {tool: [mypy]}}"), "mypy"),
        (steps("uses: astral-sh/ruff-action@v3"), "ruff"),
        (steps("uses: jakebailey/pyright-action@v2"), "pyright"),
        ({f"../{CI}": steps("uvx ty@latest check")[CI]}, "ty"),
        ({".gitlab-ci.yml": GITLAB}, "pytest"),
        ({".pre-commit-config.yaml": HOOKS}, "ruff"),
        ({".pre-commit-config.yaml": HOOKS + "    stages: [pre-push]\n"}, "mypy"),
        ({"Makefile": MAKEFILE}, "ruff"),
        ({"justfile": "types:\n    @mypy .\n"}, "mypy"),
        ({"tox.ini": TOX.replace(", lint", "")}, "ruff"),
        ({"noxfile.py": NOX}, "pytest"),
        ({"pyproject.toml": POE}, "ruff"),
        ({"pyproject.toml": '[tool.hatch.envs.types.scripts]\ncheck = "mypy {args:src}"\n'}, "mypy"),
    ],
)
def test_a_tool_is_found_wherever_the_project_runs_it(files, program):
    assert {(command.path, command.failure_ignored) for command in found(files, program)} == {(*files, False)}


@pytest.mark.parametrize(
    "files",
    [
        steps("pip install mypy", "echo mypy", "# mypy", "uv run --with mypy pytest", run("true", name="mypy")),
        steps(run("mypy", if_="false")),
        {CI: "mypy: ["},
        {"pyproject.toml": '[dependency-groups]\ndev = ["mypy"]\n'},
        {"tox.ini": "[testenv]\ndeps = mypy\ncommands = pytest\n"},
    ],
)
def test_a_tool_that_is_only_named_is_not(files):
    assert found(files, "mypy") == []


@pytest.mark.parametrize(
    "files", [steps("mypy || true"), steps(run("mypy", continue_on_error="true")), {"Makefile": "t:\n\t-mypy\n"}]
)
def test_a_command_whose_failure_is_ignored_says_so(files):
    assert [command.failure_ignored for command in found(files, "mypy")] == [True]
