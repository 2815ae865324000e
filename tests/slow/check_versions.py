"""Projects on the oldest and the newest Python, with old tools, other type checkers and pytest plugins.

`scripts/check-versions` runs these. Each Python is looked for by uv, then installed with micromamba.
"""

import json
import shutil
import subprocess
import sys

import crash_samples
import pytest
from projects import SOURCE, TESTS, append, rules, swap

UV = [sys.executable, "-m", "uv"]
NO_TOOL_SETTINGS = {"pyproject.toml": '[project]\nname = "cafe"\nversion = "1"\n'}
WRONG_TYPE = {SOURCE: append("\n\ndef size(n: int) -> str:\n    return n\n")}


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    def make(version, *packages):
        found = subprocess.run([*UV, "python", "find", "--no-project", version], capture_output=True, text=True)
        python = found.stdout.strip()
        if found.returncode:
            assert shutil.which("micromamba"), f"install Python {version}, or micromamba"
            folder = tmp_path_factory.getbasetemp() / version
            if not folder.exists():
                create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", f"python={version}"]
                subprocess.run(create, check=True)
            python = folder / "bin/python"
        env = tmp_path_factory.mktemp("env")
        subprocess.run([*UV, "venv", "-q", "-p", python, env], check=True)
        subprocess.run([*UV, "pip", "install", "-q", "-p", env, "pytest", *packages], check=True)
        return str(env / "bin/python")

    return make


@pytest.mark.parametrize(("version", "tool"), [("3.9", "mypy==1.0.1"), ("3.14", "ruff==0.11.0")])
def test_the_whole_ladder_with_an_old_tool(repo, environment, version, tool):
    options = {"python": environment(version, tool), "use_cache": True, "affected": True}
    repo.propose({TESTS: append("\ndef test_new():\n    assert share(10, 2) == 5\n")}, NO_TOOL_SETTINGS)
    report = repo.check(**options)
    assert (report.verdict, report.rung("proof").summary) == ("pass", "1 of 1 new test proven"), report
    weakened = repo.write({TESTS: swap("tip(340, 15) == 51", "tip(340, 15) >= 0")}).check(**options)
    assert rules(weakened) == ["integrity/test-weakened"]
    repo.write({SOURCE: swap("guests - 1", "guests + -1")})
    assert "ran 3, left out 2" in repo.rung("tests", **options).summary
    assert rules(repo.write({SOURCE: swap("// guests", "// 1")}).rung("tests", **options)) == ["tests/failed"]
    assert rules(repo.write(WRONG_TYPE).rung("mypy", **options)) == ["mypy/new"]


@pytest.mark.parametrize("tool", ["pyright", "basedpyright"])
def test_pyright_decides_and_cannot_be_switched_off(repo, environment, tool):
    python = environment("3.11", tool)
    repo.propose(WRONG_TYPE, {"pyproject.toml": f'[tool.{tool}]\ntypeCheckingMode = "strict"\n'})
    assert repo.rung("mypy", python=python).summary == f"{tool}: 1 new finding"
    repo.write({"pyproject.toml": swap("strict", "off")})
    assert "integrity/tool-off" in rules(repo.rung("integrity", python=python))


@pytest.mark.parametrize("tool", ["pyright", "basedpyright"])
def test_pyright_fails_only_what_raises(repo, environment, tool):
    failed, expected = crash_samples.failed_by(tool, repo, python=environment("3.11", tool))
    assert failed == expected


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_a_mypy_plugin_with_no_mypy_in_the_project(repo, environment, version):
    repo.propose(WRONG_TYPE, {"pyproject.toml": append('plugins = ["pydantic.mypy"]\n')})
    result = repo.rung("mypy", python=environment(version, "pydantic"))
    is_our_python = version == "{}.{}".format(*sys.version_info)
    assert rules(result) == ["mypy/new" if is_our_python else "mypy/unconfirmed"], result


def notebook(*cells):
    fields = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    cells = [{**fields, "id": f"c{n}", "source": cell} for n, cell in enumerate(cells)]
    return json.dumps({"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 5})


@pytest.mark.parametrize(("plugin", "option"), [("nbval", "--nbval-lax"), ("nbmake", "--nbmake")])
def test_a_new_notebook_must_check_something(repo, environment, plugins, plugin, option):
    imports = "from cafe.bill import tip"
    head = {
        "good.ipynb": notebook(imports, "assert tip(200, 5) == 10"),
        "idle.ipynb": notebook(imports, "x = tip(1, 1)"),
    }
    repo.propose(head, {"pytest.ini": f"[pytest]\naddopts = {option}\n", "gatekeeper.toml": "[proof]\nmutants = 4\n"})
    result = repo.rung("proof", python=environment("3.11", plugin, "ipykernel"))
    assert result.summary == "1 of 2 new tests proven, 1 never seen to fail", result
    assert [(found.rule, found.path) for found in result.findings] == [("proof/no-assertion", "idle.ipynb")]


@pytest.mark.parametrize(
    ("more", "expected"), [("", []), ("    pages = models.IntegerField()\n", ["smoke/missing-migration"])]
)
def test_a_reusable_app_on_django_4_2_that_is_configured_in_conftest(repo, environment, more, expected):
    key = "models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')"
    project = {
        "library/__init__.py": "",
        "library/models.py": "from django.db import models\n\nclass Book(models.Model):\n    LIMIT = 1\n",
        "library/migrations/__init__.py": "",
        "library/migrations/0001.py": f"""
            from django.db import migrations, models

            class Migration(migrations.Migration):
                operations = [migrations.CreateModel("Book", [("id", {key})])]
        """,
        "conftest.py": """
            from django.conf import settings

            settings.configure(INSTALLED_APPS=["library"], DEFAULT_AUTO_FIELD="django.db.models.BigAutoField")
        """,
    }
    repo.propose({"library/models.py": lambda text: text.replace("= 1", "= 2") + more}, project=project)
    assert rules(repo.rung("smoke", python=environment("3.11", "django==4.2.*"))) == expected


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_a_fixed_path_gets_a_private_copy(repo, environment, tmp_path, version):
    body = f"path = __import__('pathlib').Path({str(tmp_path / 'out')!r}); path.write_text(str(tip(200, 10)))"
    repo.propose({TESTS: append(f"\ndef test_new():\n    {body}\n    assert path.read_text() == '20'\n")})
    assert repo.rung("proof", python=environment(version)).summary == "1 of 1 new test proven"
