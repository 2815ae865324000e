"""The hashes in these lock files were computed by Poetry 2.5, PDM 2.29 and Pipenv 2026.14."""

import json
import subprocess

import pytest
from projects import append, swap
from smoke_samples import PYPROJECT, change_in_memory, findings, said
from uv import find_uv_bin

from gatekeeper.rungs.smoke import locks

STANDARD = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["six>=1.10"]\n'
SIX = '[[package]]\nname = "six"\nversion = "1.17.0"\n'
PROJECTS = {
    "Poetry": {PYPROJECT: STANDARD, "poetry.lock": SIX + '[metadata]\ncontent-hash = "71d9dcb4cf3f739bd2cdd263e32d0f67e79a8283200aca13f0a92da4c7e020a3"'},
    "Poetry's own table": {
        PYPROJECT: '[tool.poetry]\nname = "shop"\n[tool.poetry.dependencies]\npython = "^3.11"\nsix = "^1.10"\n',
        "poetry.lock": SIX + '[metadata]\ncontent-hash = "4646fc2412a520ec0cdd7aefd5f5f6ee52c679b70c4088802b2dae22d813633c"',
    },
    "PDM": {PYPROJECT: STANDARD, "pdm.lock": SIX + '[metadata]\ncontent_hash = "sha256:5bc5f9daac3559f5e5c2bb5f3a1cb3399483b147f32fbb58605b0c0b6d8c2d5e"'},
    "Pipenv": {
        "Pipfile": '[[source]]\nname = "own"\nurl = "https://example.invalid/simple"\nverify_ssl = true\n[packages]\nsix = ">=1.10"\n',
        "Pipfile.lock": json.dumps({"_meta": {"hash": {"sha256": "e8f60429f51ffff13357c1b9a868f34ec1435f743767d27fc55494d3eacea0cb"}}, "default": {"six": {"version": "==1.17.0"}}}),
    },
    "uv": {
        PYPROJECT: STANDARD,
        "uv.lock": f"""version = 1\nrequires-python = ">=3.11"\n{SIX}source = {{ registry = "https://example.invalid/simple" }}
[[package]]\nname = "shop"\nversion = "1"\nsource = {{ virtual = "." }}\ndependencies = [{{ name = "six" }}]
[package.metadata]\nrequires-dist = [{{ name = "six", specifier = ">=1.10" }}]\n""",
    },
    "pip-compile": {"requirements.in": "six>=1.10\n", "requirements.txt": "six==1.17.0 \\\n    --hash=sha256:00\n"},
    "uv pip compile": {PYPROJECT: STANDARD, "requirements.txt": "#    uv pip compile pyproject.toml -o requirements.txt\nsix==1.17.0\n"},
}  # fmt: skip


class UvAnswers:
    """What uv would say: the sides whose lock it accepts, and where each side's export differs."""

    def __init__(self, accepts=(), differences=None):
        self.accepts = accepts
        self.differences = differences or {}

    def accepts_lock(self, side, path):
        return side in self.accepts

    def export_differences(self, side, path):
        return self.differences.get(side)


def decided(head, project):
    return said(locks.findings(change_in_memory(head, None, project), UvAnswers()))


def check(name, edit):
    return decided({next(iter(PROJECTS[name])): edit}, PROJECTS[name])


@pytest.mark.parametrize("name", PROJECTS)
def test_a_dependency_that_is_not_locked_fails(name):
    [line] = check(name, swap("six", "idna"))
    assert line.startswith("stale-lock")
    assert "idna is declared, and is not locked" in line


@pytest.mark.parametrize("name", PROJECTS)
def test_a_new_bound_that_the_locked_version_meets_fails_only_where_the_tool_would_refuse_the_lock(name):
    assert len(check(name, swap("1.10", "1.11"))) == (0 if "compile" in name else 1)


@pytest.mark.parametrize("name", PROJECTS)
def test_an_edit_that_changes_no_dependency_is_quiet(name):
    assert check(name, append("# a comment\n")) == []


def test_a_pin_that_is_too_old_fails():
    assert "six>=2 is declared, and 1.17.0 is locked" in check("pip-compile", swap("1.10", "2"))[0]


def test_a_renamed_project_fails():
    assert "the project is named store" in check("uv", swap("shop", "store"))[0]


def test_a_new_version_of_the_project_only_warns(repo):
    [line] = said(findings(repo, "lock files", {PYPROJECT: swap('"1"', '"2"')}, None, PROJECTS["uv"]))
    assert line.startswith("lock-version")


def test_a_lock_that_was_made_again_passes():
    assert decided(dict.fromkeys(PROJECTS["uv"], swap("1.10", "1.11")), PROJECTS["uv"]) == []


def test_a_lock_with_a_merge_conflict_fails():
    head = {"uv.lock": append("<<<<<<< ours\n")}
    assert decided(head, PROJECTS["uv"]) == ["stale-lock: uv.lock can no longer be parsed"]


def test_a_lock_that_uv_accepts_passes_whatever_we_read_in_it():
    change = change_in_memory({PYPROJECT: swap("six", "idna")}, None, PROJECTS["uv"])
    assert locks.findings(change, UvAnswers(accepts=[change.head])) == []


def test_new_settings_make_a_lock_stale_only_if_uv_accepted_it_before():
    change = change_in_memory({PYPROJECT: swap(">=3.11", ">=3.12")}, None, PROJECTS["uv"])
    assert locks.findings(change, UvAnswers()) == []
    assert said(locks.findings(change, UvAnswers(accepts=[change.base]))) == [
        "stale-lock: uv.lock is out of date: uv rejects it since pyproject.toml was edited"
    ]


def test_an_export_that_differed_on_the_base_too_is_not_blamed():
    project = {PYPROJECT: STANDARD, "requirements.txt": compiled("uv export", "six==1.17.0")}
    change = change_in_memory({PYPROJECT: append("# a comment\n")}, None, project)
    differs = {"idna": "idna 3 is locked, and is not in it"}
    assert len(locks.findings(change, UvAnswers(differences={change.head: differs, change.base: {}}))) == 1
    assert locks.findings(change, UvAnswers(differences={change.head: differs, change.base: differs})) == []


def compiled(command, *pins):
    return f"#    {command}\n" + "".join(f"{pin}\n" for pin in pins)


GROUPS = STANDARD + '[dependency-groups]\ndocs = ["idna"]\n'
PYLOCK = 'lock-version = "1.0"\n' + SIX.replace("package", "packages")
INPUTS = {
    "beside it": (
        {"requirements.in": "idna\n", "docs/requirements.in": "six\n", "docs/requirements.txt": compiled("pip-compile requirements.in", "six==1.17.0")},
        {"docs/requirements.in": append("attrs\n")},
        {"requirements.in": append("attrs\n")},
    ),
    "where its output says": (
        {"requirements.in": "six\n", "ci/requirements.in": "idna\n", "ci/requirements.txt": compiled("pip-compile --output-file=ci/requirements.txt requirements.in", "six==1.17.0")},
        {"requirements.in": append("attrs\n")},
        {"ci/requirements.in": append("attrs\n")},
    ),
    "a group": (
        {PYPROJECT: GROUPS, "requirements-docs.txt": compiled("uv pip compile --group docs", "idna==3.10")},
        {PYPROJECT: swap("idna", "attrs")},
        {PYPROJECT: swap("six", "attrs")},
    ),
    "an override": (
        {PYPROJECT: STANDARD + '[tool.uv]\noverride-dependencies = ["six==1.17.0"]\n', "requirements.txt": compiled("uv pip compile pyproject.toml", "six==1.17.0")},
        {PYPROJECT: swap('"six>=1.10"', '"attrs"')},
        {PYPROJECT: swap(">=1.10", "<1.10")},
    ),
    "pylock.toml": ({PYPROJECT: STANDARD, "pylock.toml": PYLOCK}, {PYPROJECT: swap("six", "attrs")}, {PYPROJECT: swap("1.10", "1.11")}),
}  # fmt: skip


@pytest.mark.parametrize("is_stale", [True, False])
@pytest.mark.parametrize("name", INPUTS)
def test_pins_are_compared_with_what_they_were_made_from(name, is_stale):
    project, stale, fine = INPUTS[name]
    lines = decided(stale if is_stale else fine, project)
    assert ["attrs is declared, and is not locked" in line for line in lines] == [True] * is_stale


WORKSPACE = {
    PYPROJECT: STANDARD.replace('"six>=1.10"', '"a"')
    + '[dependency-groups]\ndev = []\n[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\n'
    + "".join(f"{name} = {{ workspace = true }}\n" for name in "ab"),
    **{
        f"libs/{name}/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n[tool.uv]\npackage = true\n'
        for name in "ab"
    },
}
NEW_TOOL = {PYPROJECT: swap("dev = []", 'dev = ["b"]')}


def uv(repo, *arguments):
    subprocess.run([find_uv_bin(), *arguments, "--offline", "--no-cache", "--quiet"], cwd=repo.root, check=True)


@pytest.mark.parametrize(
    ("options", "is_made_again", "is_stale"),
    [
        (["-o", "requirements.txt"], False, True),
        (["-o", "requirements.txt"], True, False),
        pytest.param(["-o", "requirements.txt", "--no-dev"], False, False, marks=pytest.mark.slow),
        pytest.param(["-o", "requirements.txt", "--package", "a"], False, False, marks=pytest.mark.slow),
        pytest.param(["-o", "pylock.toml"], False, True, marks=pytest.mark.slow),
        pytest.param(["-o", "pylock.toml"], True, False, marks=pytest.mark.slow),
    ],
)
def test_uv_decides_whether_its_export_is_stale(repo, options, is_made_again, is_stale):
    uv(repo.write(WORKSPACE), "export", *options)
    base = {path: (repo.root / path).read_bytes() for path in (PYPROJECT, "uv.lock", options[1])}
    uv(repo.write(NEW_TOOL), *(["export", *options] if is_made_again else ["lock"]))
    head = {path: (repo.root / path).read_bytes() for path in base}
    lines = said(findings(repo, "lock files", head, base, WORKSPACE))
    assert [f"{options[1]} is out of date: b " in line for line in lines] == [True] * is_stale


@pytest.mark.parametrize("is_stale", [True, False])
@pytest.mark.parametrize("way", [pytest.param("preview", marks=pytest.mark.slow), "required-version"])
def test_uv_is_asked_about_a_lock_that_another_uv_wrote(repo, way, is_stale):
    lock = ["lock", "--preview"] if way == "preview" else ["lock"]
    uv(repo.write(WORKSPACE), *lock)
    base = {path: (repo.root / path).read_bytes() for path in (PYPROJECT, "uv.lock")}
    repo.write({PYPROJECT: swap('["a"]', '["a", "b"]')})
    if not is_stale:
        uv(repo, *lock)
    if way == "required-version":
        repo.write({PYPROJECT: append('[tool.uv]\nrequired-version = "==0.4.0"\n')})
    head = {path: (repo.root / path).read_bytes() for path in base}
    assert len(findings(repo, "lock files", head, base, WORKSPACE)) == is_stale


def test_requiring_another_uv_leaves_the_lock_right(repo):
    uv(repo.write(WORKSPACE), "lock")
    head = {PYPROJECT: append('[tool.uv]\nrequired-version = "==0.4.0"\n')}
    assert findings(repo, "lock files", head, None, WORKSPACE) == []
