"""Installing a project with the real uv, from a folder of wheels that the tests make."""

import subprocess
import sys
import zipfile

import pytest
from actions import settings
from packaging.requirements import Requirement
from projects import Repo
from uv import find_uv_bin
from variations import slow

from gatekeeper.errors import GateError
from gatekeeper.install import InstallRequest, installed, poetry
from gatekeeper.rungs.context import Options, open_context

PROJECT = '[project]\nname = "cafe"\nversion = "1"\n'
# The smallest build backend: it writes a version file, as real ones do, and puts src/ on the path.
BACKEND = """
    import os, zipfile

    def build_editable(folder, config_settings=None, metadata_directory=None):
        open("src/cafe/_version.py", "w").write("VERSION = 1")
        with zipfile.ZipFile(f"{folder}/cafe-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("cafe.pth", os.path.abspath("src"))
            wheel.writestr("cafe-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: cafe\\nVersion: 1\\n")
            wheel.writestr("cafe-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
            wheel.writestr("cafe-1.dist-info/RECORD", "")
        return "cafe-1-py3-none-any.whl"
"""
LIST = "import importlib.metadata as m; print(*sorted(d.name + d.version for d in m.distributions()))"


def publish(folder, name, version):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    (folder := tmp_path / "wheels").mkdir()
    for name in ("beans", "cups", "manual"):
        publish(folder, name, "1")
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{folder}"]\npython-downloads = "never"\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return folder


def after_install(repo, code=LIST, folder=".", **wanted):
    with (
        open_context(Options(repo.root / folder, "main", use_cache=False)) as context,
        installed(context, InstallRequest(**wanted), print),
        context.workspace.trial(context.change.head) as trial,
    ):
        return trial.relative(trial.run([context.python.executable, "-P", "-c", code]).output)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "beans", "requirements-dev.txt": "cups", "requirements-docs.txt": "manual"},
        slow({"requirements.txt": "beans", "tox.ini": "[testenv]\ndeps =\n  cups\n  docs: manual\n"}),
        slow({"requirements/base.txt": "beans", "requirements/test.txt": "-r base.txt\ncups"}),
        {"requirements/base.txt": "beans", "requirements/local.txt": "cups", "requirements/production.txt": "unknown"},
        slow({"requirements/prod.txt": "beans", "requirements/test.txt": "cups"}),
        {
            "pyproject.toml": PROJECT
            + 'dependencies = ["beans"]\n[dependency-groups]\ntest = ["cups"]\ndocs = ["manual"]'
        },
        slow(
            {
                "pyproject.toml": PROJECT
                + '[project.optional-dependencies]\ntests = ["beans", "cups"]\ndocs = ["manual"]'
            }
        ),
        {
            "pyproject.toml": """
                [tool.poetry]
                dependencies = { python = "^3.9", beans = "*", manual = { version = "*", optional = true } }
                group.test.dependencies = { cups = "^1" }
            """,
        },
        {
            "Pipfile": '[packages]\nbeans = "*"\nmanual = {sys_platform = "== \'win32\'"}\n[dev-packages]\ncups = {version = "==1"}'
        },
        {
            "pyproject.toml": PROJECT
            + 'dependencies = ["beans"]\n[tool.pdm]\ndistribution = false\ndev-dependencies = {test = ["cups"], doc = ["manual"]}'
        },
    ],
)
def test_what_the_tests_need_is_installed_and_no_more(repo, files):
    assert after_install(repo.propose({}, project=files)) == "beans1 cups1"


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_a_lock_files_versions_are_kept(repo, wheels, tool):
    repo.write({"pyproject.toml": PROJECT + 'dependencies = ["beans"]\n[dependency-groups]\ntest = ["cups"]\n'})
    if tool == "uv":
        subprocess.run([find_uv_bin(), "lock", "--no-cache"], cwd=repo.root, check=True)
    else:
        repo.write({"poetry.lock": '[[package]]\nname = "beans"\nversion = "1"\n'})
    publish(wheels, "beans", "2")
    assert after_install(repo.propose({}, project={})) == "beans1 cups1"


WORKSPACE = {
    "pyproject.toml": """
        [dependency-groups]
        test = ["cups"]
        docs = ["manual"]
        [tool.uv]
        required-version = "==0.0.1"
        workspace.members = ["parts/*"]
    """,
    "parts/cafe/pyproject.toml": PROJECT + 'optional-dependencies.test = ["beans"]',
}


@pytest.mark.slow
@pytest.mark.parametrize("folder", [".", "parts/cafe"])
def test_a_uv_workspace_from_its_root_and_from_a_member(repo, monkeypatch, wheels, folder):
    monkeypatch.delenv("UV_CONFIG_FILE")  # it would hide the project's own settings
    monkeypatch.setenv("UV_FIND_LINKS", str(wheels))
    files = WORKSPACE | {"pyproject.toml": WORKSPACE["pyproject.toml"].rstrip(" ") + "        no-index = true\n"}
    assert after_install(repo.propose({}, project=files), folder=folder) == "beans1 cups1"


def test_of_groups_and_extras_that_conflict_one_is_installed(repo, wheels):
    publish(wheels, "beans", "2")
    conflicts = '[[{group = "test-old"}, {group = "lint"}, {group = "new"}], [{extra = "gpu"}, {extra = "cpu"}]]'
    groups = 'dev = [{include-group = "new"}]\nnew = ["beans==2"]\nlint = ["beans==1"]\ntest-old = ["beans==1"]'
    extras = 'optional-dependencies = {gpu = ["manual"], cpu = ["cups"]}'
    repo.write(
        {"pyproject.toml": f"{PROJECT}{extras}\n[dependency-groups]\n{groups}\n[tool.uv]\nconflicts = {conflicts}"}
    )
    subprocess.run([find_uv_bin(), "lock", "--no-cache"], cwd=repo.root, check=True)
    assert after_install(repo.propose({}, project={})) == "beans2 cups1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("priority", "cups", "expected"),
    [
        ("explicit", '{version = "*", source = "own"}', "beans1 cups2"),
        ("supplemental", '"*"', "beans1 cups1"),
        ("supplemental", '"^2"', "cups2"),
        ("primary", '"*"', "beans2 cups2"),
    ],
)
def test_a_poetry_source_is_used_as_its_priority_says(repo, tmp_path, priority, cups, expected):
    for index, version in (("usual", "1"), ("own", "2")):
        for name in ("beans", "cups"):
            (folder := tmp_path / index / name).mkdir(parents=True)
            publish(folder, name, version)
            (folder / "index.html").write_text(f'<a href="{name}-{version}-py3-none-any.whl">wheel</a>')
    (tmp_path / "uv.toml").write_text(f'index-url = "{(tmp_path / "usual").as_uri()}"')
    source = f'{{name = "own", url = "{(tmp_path / "own").as_uri()}", priority = "{priority}"}}'
    table = f'[tool.poetry]\npackage-mode = false\nsource = [{source}]\ndependencies = {{beans = "*", cups = {cups}}}'
    assert expected in after_install(repo.propose({}, project={"pyproject.toml": table}))


def test_submodules_and_what_earlier_steps_built_survive_the_install(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"menu.txt": "tea"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor")
    repo.propose({}, project={".gitignore": "built.txt", "requirements.txt": "beans"}).write({"built.txt": "cake"})
    assert after_install(repo, "print(open('vendor/menu.txt').read(), open('built.txt').read())") == "tea cake"


def test_trials_import_their_own_copy_with_what_the_build_generated(repo):
    build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": PROJECT + build, "backend.py": BACKEND, "src/cafe/__init__.py": ""}
    impostors = dict.fromkeys(("pip.py", "uv.py", "venv.py", "sitecustomize.py"), "raise SystemExit(9)")
    repo.propose(impostors, project=files)
    assert after_install(repo, "import cafe._version as v; print(v.__file__)") == "src/cafe/_version.py"
    assert repo.git("status", "--porcelain", "--ignored") == ""


def test_a_command_gets_the_secrets_and_nothing_after_it_does(repo):
    wanted = {"how": 'uv pip install "$WANTED"', "secrets": {"WANTED": "beans"}}
    code = "import beans, os; print(os.environ.get('WANTED'))"
    assert after_install(repo.propose({}), code, **wanted) == "None"


def test_none_with_a_python_is_an_empty_environment(repo):
    assert after_install(repo.propose({"requirements.txt": "beans"}), how="none", python=sys.executable) == ""


@pytest.mark.parametrize(
    ("files", "wanted", "said"),
    [
        ({"requirements.txt": "absent"}, {}, "requirements.txt` failed"),
        ({"pyproject.toml": "[project"}, {}, "not valid TOML"),
        ({"pyproject.toml": "project = 1"}, {}, "odd shape"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.99"'}, {}, "finding Python >=3.99,<4.0 failed"),
        ({}, {"python": "3.99"}, "finding Python 3.99 failed"),
    ],
)
def test_a_failed_install_names_its_cause(repo, files, wanted, said):
    with pytest.raises(GateError, match=said):
        after_install(repo.propose(files), **wanted)


def test_a_failed_install_is_an_error_that_shows_no_secret(runner, repo, github, monkeypatch):
    monkeypatch.delenv("UV_CONFIG_FILE")  # in a folder that the unprivileged user cannot enter
    repo.propose({}, settings())
    head = runner.open()
    env = {"INDEX": "https://me:made-up-password@index.invalid/"}
    step = runner.run(install='echo "no ${INDEX#https:}"; exit 1', install_env="INDEX", env=env)
    assert (step.code, github.states(head)[-1]) == (3, "error")
    assert "no //me:***@index.invalid/" in github.comments[0]["body"]
    assert "made-up-password" not in step.log + step.summary + step.report_file.read_text()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("^1.2.3", "a>=1.2.3,<2"),
        ("^0.2.3", "a>=0.2.3,<0.3"),
        ("^0.0", "a>=0.0,<0.1"),
        ("^2.0b1", "a>=2.0b1,<3"),
        ("~1.2.3", "a>=1.2.3,<1.3"),
        ("~1", "a>=1,<2"),
        ("1.2.*", "a==1.2.*"),
        (">= 1.2, != 1.5 < 2", "a>=1.2,!=1.5,<2"),
        ("^1 || ^2", "a>=2,<3"),
        ({"version": "*", "extras": ["x"], "python": "<3.11"}, "a[x]; python_version < '3.11'"),
        ({"git": "git@host.invalid:o/a.git", "tag": "v1"}, "a @ git+ssh://git@host.invalid/o/a.git@v1"),
    ],
)
def test_poetrys_constraints(spec, expected):
    [line] = poetry.requirements({"dependencies": {"a": spec}}, (), bool)
    assert Requirement(line) == Requirement(expected)
