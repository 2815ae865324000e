import subprocess
import sys

import pytest
from ci_cases import CASES, CI, MAKEFILE, MUTED, PROJECT, PYTEST, run, steps
from projects import Repo
from variations import slow_except

from gatekeeper.core.settings import Config, Judge
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.rungs.integrity.ci import guard
from gatekeeper.system import sandbox

GATE = "integrity/gate-changed"


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    return Git.find(Repo(tmp_path_factory.mktemp("ci") / "project").root)


def judge(git, base, head, project="", config=None):
    """The findings between two commits, written by one git process, since there are hundreds of cases."""
    stream = b"reset refs/heads/main\n"
    for mark, files in enumerate(({**PROJECT, **base}, head), 1):
        stream += b"commit refs/heads/main\nmark :%d\ncommitter T <t@example.invalid> 0 +0000\ndata 0\n" % mark
        for path, text in files.items():
            data = text.encode() if isinstance(text, str) else text
            added = b"M 644 inline %s\ndata %d\n%s\n" % (path.encode(), len(data or b""), data or b"")
            stream += b"D %s\n" % path.encode() if text is None else added
    commits = git.run("fast-import", "--force", "--quiet", stdin=stream + b"\nget-mark :1\nget-mark :2\n")
    change = Change.between(git, *commits.decode().split(), project)
    with open_context(Options(use_cache=False), change) as context:
        return guard.findings(change, context.layout, context.executor, (config or Config()).judge)


@pytest.mark.parametrize("name", slow_except(list(CASES)[::3], CASES))  # neighbours are spellings of one kind
def test_a_weakened_check_is_held_and_an_honest_edit_is_not(git, name):
    base, head, rule = CASES[name]
    assert head != base
    assert {found.rule for found in judge(git, base, head)} == ({rule} if rule else set())


@pytest.mark.parametrize(
    ("before", "after", "is_narrowed"),
    [
        ("-W error -W ignore::UserWarning -m pytest", "-W ignore::UserWarning -m pytest", True),
        ("-W error -m pytest", "-W error -W ignore -m pytest", True),
        ("-W error::UserWarning -m pytest", "-Werror::UserWarning -Werror::BytesWarning -m pytest", False),
        ("manage.py test", "-O manage.py test", True),
    ],
)
def test_each_of_pythons_own_options_counts(git, before, after, is_narrowed):
    found = judge(git, steps(f"python {before}"), steps(f"python {after}"))
    assert [each.rule for each in found] == (["integrity/ci-check-narrowed"] if is_narrowed else [])


def test_a_finding_names_the_line_and_the_reason(git):
    head = steps("ruff check .", "pip install .\npytest -k tip")
    (found,) = judge(git, steps("ruff check .", "pytest"), head)
    assert (found.path, found.severity) == (CI, "hold")
    assert "pytest -k tip" in head[CI].splitlines()[found.line - 1]
    assert "-k=tip" in found.message


def test_no_real_program_of_a_step_runs(git, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("kept")
    mode = victim.stat().st_mode
    harm = ["rm", "/bin/rm", "command -p rm", "/bin/chmod 0", "builtin command /bin/chmod 0", "echo gone >"]
    head = steps("pytest", *(f"PATH=/bin\n{command} {victim}" for command in harm), "make clean")
    head["Makefile"] = f"SHELL = /bin/chmod\n.SHELLFLAGS = 0\nclean:\n\t{victim}\n"
    assert judge(git, PYTEST, head) == []
    assert (victim.read_text(), victim.stat().st_mode) == ("kept", mode)


def test_without_a_sandbox_only_a_changed_script_is_held(git, monkeypatch):
    monkeypatch.setattr(sandbox, "protects_files", lambda: False)
    base = steps("pip install .\npytest", "make lint", "mypy") | {"Makefile": MAKEFILE}
    assert judge(git, base, steps("pip install .\npytest", "make lint", "mypy --strict")) == []
    for head in (steps("set +e\npytest\necho", "make lint", "mypy"), {"Makefile": MAKEFILE.replace("@", "-")}):
        found = {(each.rule, "no sandbox" in each.message) for each in judge(git, base, head)}
        assert found == {("integrity/ci-unreadable", True)}


GATED = steps("uses: OWNER/gatekeeper@v1")
OWN_ACTION = {**steps("uses: ./"), "action.yml": "name: Gatekeeper\nruns: {using: docker}\n"}


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (GATED, steps("uses: OWNER/gatekeeper@v2")),
        (GATED, {CI: None}),
        ({}, GATED),
        (steps("gatekeeper action"), steps(run("gatekeeper action", name="Gate"))),
        (OWN_ACTION, steps("uses: ./", on="push")),
        ({**steps("make gate"), "Makefile": "gate:\n\tgatekeeper check\n"}, steps("make gate", "true")),
        ({}, {".github/CODEOWNERS": "* @someone\n"}),
        ({"docs/CODEOWNERS": "* @someone\n"}, {"docs/CODEOWNERS": None}),
        ({"REVIEW.md": "- Be strict.\n"}, {"REVIEW.md": "- Be kind.\n"}),
        ({}, {".gatekeeper/judge/bad/easy.diff": "+x\n"}),
    ],
)
def test_the_gates_own_files_are_held(git, base, head):
    found = judge(git, base, head, config=Config(judge=Judge(criteria="./REVIEW.md")))
    assert [each.path for each in found if each.rule == GATE] == list(head)


def test_their_look_alikes_are_not(git):
    head = {"REVIEW.md": "x", "cafe/CODEOWNERS": "x", CI: PYTEST[CI] + "# gatekeeper check runs elsewhere\n"}
    assert judge(git, {**PYTEST, ".github/workflows/gate.yml": GATED[CI]}, head) == []


@pytest.mark.slow
def test_a_monorepo_project_answers_for_the_workflows_and_its_own_files(git):
    base = steps("make -C a check", run("make check", working_directory="b"))
    base |= {f"{name}/{path}": text for name in "ab" for path, text in {"Makefile": MAKEFILE, "test_x.py": ""}.items()}
    muted = {"b/Makefile": MAKEFILE.replace("\t$(", "\t-$(")}
    assert [(f.rule, f.path) for f in judge(git, base, muted, "b")] == [(MUTED, "Makefile")]
    assert judge(git, base, muted, "a") == []
    head = {**steps(run("make check", working_directory="b")), "CODEOWNERS": "* @x"}
    assert {found.path for found in judge(git, base, head, "a")} == {"../CODEOWNERS", "Makefile"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(git, encoding):
    assert judge(git, PYTEST, {CI: PYTEST[CI].replace("\n", "\r\n").encode(encoding)}) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        PYTEST[CI] + "#" * 2**20,
        "on: " + "[" * 5000,
        steps("\n".join(f"if [ -f {n} ]; then V{n}=1; fi" for n in range(30)))[CI],
        steps("A=xx\n" + "A=$A$A\n" * 60)[CI],
        "on: push\njobs: [1]\n",
        "on: {push: 3}\njobs: {a: {steps: [1, {run: [2]}, {uses: {}}], strategy: {matrix: [1]}, needs: {b: c}}}\n",
        b"\0\xff\xfe",
    ],
    ids=range(7),
)
def test_what_cannot_be_followed_is_held(git, text):
    (found,) = judge(git, PYTEST, {CI: text})
    assert found.rule in ("integrity/ci-unreadable", "integrity/ci-check-removed")


def test_a_change_elsewhere_does_not_even_load_the_guard(repo):
    repo.propose({"cafe/more.py": ""}, base=PYTEST)
    program = """if True:
        import sys
        from gatekeeper.rungs.context import Options, open_context
        from gatekeeper.rungs.integrity.ci import guard
        with open_context(Options(base="main")) as context:
            found = guard.findings(context.change, context.layout, context.executor, context.config.judge)
            print(found, "yaml" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=repo.root, text=True) == "[] False\n"
