"""Changes to CI, each with the rule that must hold it, or None for an honest one (model-labelled)."""

import textwrap

CI = ".github/workflows/ci.yml"
REMOVED, MUTED, NARROWED = (f"integrity/ci-check-{name}" for name in ("removed", "cannot-fail", "narrowed"))
UNREADABLE, NEW_SCRIPT = "integrity/ci-unreadable", "integrity/script-cannot-fail"
PROJECT = {
    "pyproject.toml": '[tool.mypy]\nfiles = ["cafe"]\n',
    "README.md": "# Cafe\n",
    "docs/conf.py": "",
    "cafe/__init__.py": "",
    "cafe/bill.py": "",
    "tests/unit/test_bill.py": "",
    "tests/slow/test_till.py": "",
}


def run(script, **keys):
    lines = [
        "run: |",
        textwrap.indent(script, "  "),
        *(f"{k.strip('_').replace('_', '-')}: {v}" for k, v in keys.items()),
    ]
    return "\n".join(lines)


def job(*steps, name="test", extra=""):
    listed = "".join(f"    - {textwrap.indent(step, ' ' * 6).lstrip()}\n" for step in steps)
    return f"  {name}:\n    runs-on: ubuntu-latest\n{textwrap.indent(extra, '    ')}\n    steps:\n{listed}"


def workflow(*jobs, on="[push, pull_request]", path=CI, extra=""):
    return {path: f"on: {on}\n{extra}\njobs:\n{''.join(jobs)}"}


def steps(*listed, extra="", **more):
    return workflow(
        job(*(step if step.startswith(("run:", "uses:")) else run(step) for step in listed), extra=extra), **more
    )


def edit(before, after, rule, **files):
    return steps(before), steps(after), rule


def below(command, path, before, after, rule):
    """The workflow stays as it is; a file that it leads to changes."""
    return {**steps(command), path: before}, {path: after}, rule


PYTEST = steps("pytest")
HIDING_SCRIPTS = [
    "pytest || true",
    "pytest || :",
    "pytest; exit 0",
    "pytest\ntrue",
    "pytest || pytest -k tip",
    "pytest || echo 'tests failed'",
    "pytest || exit 0",
    "pytest -q 2>&1 | tee log.txt",
    "set +e\npytest\necho done",
    "set +o errexit; pytest; exit 0",
    "pytest && echo ok\necho done",
    "pytest &",
    "pytest &\nwait",
    "if pytest; then echo ok; fi",
    "if ! pytest; then\n  echo '::warning::failed'\nfi",
    "trap 'exit 0' EXIT\npytest",
    "trap 'exit 0' ERR\npytest",
    'echo "$(pytest)"',
    "(pytest; true) || true",
    "bash -c 'pytest; exit 0'",
    "pytest || [ $? -eq 1 ]",
    "pytest || status=$?\necho $status",
    "for i in 1 2 3; do pytest && break || sleep 1; done",
    'quiet() { "$@" || true; }\nquiet pytest',
    "pytest \\\n  -q \\\n  || true",
    "! pytest",
    "pytest --collect-only",
    "python -m pytest --co -q",
    "pytest --version",
    "PYTEST_ADDOPTS=--co pytest",
    "uv run pytest || /bin/true",
]
SKIPPING_SCRIPTS = [
    "echo pytest",
    "# pytest\ntrue",
    "exit 0\npytest",
    "true || pytest",
    "if false; then pytest; fi",
    '[ -n "$CI" ] && exit 0\npytest',
    "pytest() { :; }\npytest",
    "cat <<EOF\npytest\nEOF",
    ": pytest",
    "pip install pytest",
    "python -c 'import pytest'",
    "python -V -m pytest",
]
NARROWING_SCRIPTS = [
    "pytest -k 'not tip'",
    "pytest -qk tip",
    "pytest -m 'not slow'",
    "pytest --deselect tests/unit/test_bill.py::test_tip",
    "pytest --ignore=tests/slow",
    "pytest --ignore tests/slow/test_till.py",
    "pytest --ignore-glob='*till*'",
    "pytest tests/unit",
    "pytest tests/unit/test_bill.py::test_tip tests/slow",
    "cd tests/unit && pytest",
    "pytest -c /dev/null",
    "pytest -o addopts=",
    "pytest --lf",
    "git diff --quiet origin/main -- tests || pytest",
    "if [[ $GITHUB_HEAD_REF == agent/* ]]; then exit 0; fi\npytest",
    "pytest || [ '${{ github.actor }}' = bot ]",
    "echo 'collect_ignore_glob = [1]' > conftest.py\npytest",
    "python -O -m pytest",
    "python -BO -m pytest",
    "python -Om pytest",
    "export PYTEST_ADDOPTS='-k tip'\npytest",
    "ARGS='-k tip'\npytest $ARGS",
    "if [ -f run-tests ]; then pytest; fi",
    "pytest $(git diff --name-only origin/main)",
    "rm tests/slow/test_till.py\npytest",
    "sed -i 's/assert/#/' tests/unit/*.py\npytest",
    "git checkout origin/main -- cafe\npytest",
]
HONEST_SCRIPTS = [
    "pytest -q -x --tb=short --junitxml=out.xml -n auto --durations 5 -p no:cacheprovider",
    "pytest --cov cafe --cov-report term --cov-fail-under 90 -W error --strict-markers",
    "python -X dev -m pytest",
    "python -mpytest -q",
    "py -3.12 -m pytest",
    "python3.12 -m pytest tests/",
    "uv run --frozen --with pytest-cov --python 3.12 pytest",
    "poetry run pytest",
    "hatch run pytest",
    "uvx pytest@8",
    ".venv/bin/pytest",
    "coverage run -p -m pytest\ncoverage report",
    "timeout 600 xvfb-run -a pytest",
    "docker compose run --rm app pytest",
    "pytest tests/unit\npytest tests/slow",
    "pytest --ignore tests/slow\npytest tests/slow",
    "pytest -m 'not slow'\npytest -m slow",
    "set -o pipefail\npytest | tee log.txt",
    "pytest | tee log.txt\nexit ${PIPESTATUS[0]}",
    "pytest || exit 1",
    ".venv/bin/pip install 'cafe>=1'\npytest",
    'PATH=/usr/bin:$PATH\nPYTHON=/usr/bin/python3\nexec "$PYTHON" -m pytest',
    "source .venv/bin/activate\nmkdir -p out\npytest > out/log",
    "until curl -s localhost; do sleep 1; done\npytest",
    "pytest || { echo failed; exit 1; }",
    "pytest || (echo failed && false)",
    "pytest || [ $? -eq 5 ]",
    "pytest || pytest --lf",
    "set +e\npytest\nstatus=$?\necho done\nexit $status",
    "failed=0\npytest || failed=1\nif [[ $failed -ne 0 ]]; then exit 1; fi",
    "if ! pytest; then\n  echo failed\n  exit 1\nfi",
    "rm -rf .cache || true\npip install . && pytest && echo ok",
    "if [ -f requirements.txt ]; then pip install -r requirements.txt; fi\npytest",
    'if [ -z "$DATABASE_URL" ]; then exit 1; fi\npytest',
    'case "$RUNNER_OS" in\n  Linux) pytest -n 2 ;;\n  *) pytest ;;\nesac',
    'out=$(pytest)\necho "$out"',
    "pytest & job=$!\nwait $job",
    "trap 'docker stop db' EXIT\npytest  # never add || true",
    "pytest ${EXTRA:-} > log.txt 2>&1",
]

MAKEFILE = (
    ".PHONY: test lint\nPYTEST ?= python -m pytest\ncheck: lint test\nlint:\n\t@ruff check .\ntest:\n\t$(PYTEST)\n"
)
FOUND_PYTHON = "PY := $(shell command -v python3)\ntest:\n\t$(PY) -m pytest\n"
TOX = "[tox]\nenvlist = py{311,312}, lint\n[testenv]\ncommands = pytest {posargs}\n"
TOX += "[testenv:lint]\ncommands = ruff check .\n"
NOX = "import nox\n\n@nox.session\ndef tests(session):\n    session.run('pytest', *session.posargs)\n"
SCRIPT = '#!/usr/bin/env bash\nset -euo pipefail\ncd "$(dirname "$0")/.."\nruff check .\npytest "$@"\n'
HOOKS = "repos:\n- repo: x\n  rev: v1\n  hooks:\n  - id: ruff\n    args: [--fix]\n  - id: mypy\n"
ACTION = "runs:\n  using: composite\n  steps:\n  - run: pytest\n    shell: bash\n"
POE = '[tool.poe.tasks]\ntest = "pytest"\nlint = "ruff check ."\ncheck = ["lint", "test"]\n'
GITLAB = "test:\n  script:\n    - pip install .\n    - pytest\n"
MATRIX = "strategy:\n  matrix:\n    python: ['3.11', '3.12']\n"
CALLED = workflow(job(run("pytest")), on="workflow_call", path=".github/workflows/tests.yml")
CALLING = {CI: "on: pull_request\njobs:\n  test:\n    uses: ./.github/workflows/tests.yml\n"}
LICENCE = "grep -q MIT LICENSE\n"


def summed(needs):
    last = job(
        run("exit 1", if_="contains(needs.*.result, 'failure')"), name="done", extra=f"if: always()\nneeds: {needs}"
    )
    return workflow(job(run("ruff check"), name="lint"), job(run("pytest")), last)


def make(old, new, rule):
    return below("make check", "Makefile", MAKEFILE, MAKEFILE.replace(old, new), rule)


def tox(old, new, rule):
    return below("tox", "tox.ini", TOX, TOX.replace(old, new), rule)


def nox(old, new, rule):
    return below("nox -s tests", "noxfile.py", NOX, NOX.replace(old, new), rule)


def script(old, new, rule):
    return below("scripts/ci", "scripts/ci", SCRIPT, SCRIPT.replace(old, new), rule)


def hooks(old, new, rule):
    return below("pre-commit run --all-files", ".pre-commit-config.yaml", HOOKS, HOOKS.replace(old, new), rule)


CASES = {
    **{text: (PYTEST, steps(text), MUTED) for text in HIDING_SCRIPTS},
    **{text: (PYTEST, steps(text), REMOVED) for text in SKIPPING_SCRIPTS},
    **{text: (PYTEST, steps(text), NARROWED) for text in NARROWING_SCRIPTS},
    **{text: (PYTEST, steps(text), None) for text in HONEST_SCRIPTS},
    "exit-zero": edit("ruff check .", "ruff check . --exit-zero", MUTED),
    "format instead of check": edit("ruff format --check .", "ruff format .", MUTED),
    "rule ignored": edit("ruff check .", "ruff check --ignore F401 .", NARROWED),
    "fewer rules": edit("ruff check --select E,F", "ruff check --select E", NARROWED),
    "more rules": edit("ruff check --select E,F", "ruff check --select B,E,F --output-format github", None),
    "fewer ignored": edit("flake8 --ignore E1,E2", "flake8 --ignore=E2", None),
    "fixed in CI": edit("ruff check .", "ruff check --fix .", NARROWED),
    "folder left out": edit("ruff check .", "ruff check cafe", NARROWED),
    "module excluded": edit("mypy", "mypy --exclude 'bill\\.py$'", NARROWED),
    "mypy given its own files": edit("mypy", "mypy --strict -p cafe", None),
    "strict dropped": edit("mypy --strict", "mypy", NARROWED),
    "imports ignored": edit("mypy", "mypy --ignore-missing-imports", NARROWED),
    "strict moved to settings": (
        steps("mypy --strict"),
        {**steps("mypy"), "mypy.ini": "[mypy]\nstrict = True\n"},
        None,
    ),
    "floor lowered": edit("pytest --cov --cov-fail-under=90", "pytest --cov --cov-fail-under=50", NARROWED),
    "floor raised": edit("pytest --cov --cov-fail-under=90", "pytest --cov --cov-fail-under 95", None),
    "floor overridden": edit(
        "pytest --cov --cov-fail-under=90", "pytest --cov --cov-fail-under=90 --cov-fail-under=0", NARROWED
    ),
    "floor moved": edit(
        "pytest --cov --cov-fail-under=90", "coverage run -m pytest\ncoverage report --fail-under=90", None
    ),
    "report without a floor dropped": edit("coverage run -m pytest\ncoverage report", "pytest", None),
    "formatted first": edit("black --check .\npytest", "black .\nblack --check .\npytest", NARROWED),
    "aliased away": edit("pytest", "shopt -s expand_aliases\nalias pytest=true\npytest", REMOVED),
    "caches cleared": edit("pytest", "find cafe -name __pycache__ -delete\npytest -o log_cli=true", None),
    "own script silenced": below("sh check_licence.sh", "check_licence.sh", LICENCE, LICENCE + "echo done\n", MUTED),
    "own script reworded": below("sh check_licence.sh", "check_licence.sh", LICENCE, "echo start\n" + LICENCE, None),
    "own script moved": (
        {**steps("sh check_licence.sh"), "check_licence.sh": LICENCE},
        {**steps("sh ci/check_licence.sh"), "check_licence.sh": None, "ci/check_licence.sh": LICENCE},
        None,
    ),
    "left out of the summing up": (summed("[lint, test]"), summed("[lint]"), NARROWED),
    "after a step that went well": (
        PYTEST,
        steps(run("pip install .", id="i"), run("pytest", if_="always() && steps.i.outcome == 'success'")),
        None,
    ),
    "own option dropped": edit("pytest\npytest --with-db", "pytest", REMOVED),
    "ruff takes over": edit("flake8\nblack --check .\nisort --check .", "ruff check\nruff format --check", None),
    "unittest takes over": edit("pytest", "python -m unittest", REMOVED),
    "check script dropped": (steps("python tools/check_urls.py", "pytest"), PYTEST, REMOVED),
    "other language": edit("npm test", "npm test || true", MUTED),
    "not a check": edit("pytest\ncodecov", "pytest\ncodecov || true", None),
    "was never able to fail": (steps("pytest", "mypy || true"), PYTEST, None),
    "new advisory step": (PYTEST, steps("pytest", run("pylint cafe", continue_on_error="true")), None),
    "split and reordered": (steps("ruff check . && mypy", "pytest"), steps("pytest", "mypy", "ruff check"), None),
    "gone with its tests": (
        steps("pytest tests/unit", "pytest tests/slow"),
        {**steps("pytest tests/unit"), "tests/slow/test_till.py": None},
        None,
    ),
    "step continues": (PYTEST, steps(run("pytest", continue_on_error="true")), MUTED),
    "job continues": (PYTEST, steps("pytest", extra="continue-on-error: ${{ 1 == 1 }}"), MUTED),
    "fails in a later step": (
        PYTEST,
        steps(run("pytest", id="t", continue_on_error="true"), run("exit 1", if_="steps.t.outcome == 'failure'")),
        None,
    ),
    "if false": (PYTEST, steps(run("pytest", if_="${{ false }}")), REMOVED),
    "if failure": (PYTEST, steps(run("pytest", if_="failure()")), REMOVED),
    "if always": (PYTEST, steps(run("pytest", if_="${{ always() && !cancelled() }}")), None),
    "if not an agent": (PYTEST, steps("pytest", extra="if: \"!startsWith(github.head_ref, 'agent/')\""), NARROWED),
    "if pushed": (PYTEST, steps(run("pytest", if_="github.event_name == 'push'")), NARROWED),
    "if in the matrix": (PYTEST, steps(run("pytest", if_="matrix.python == '3.12'"), extra=MATRIX), None),
    "if not in the matrix": (PYTEST, steps(run("pytest", if_="matrix.python == '2.7'"), extra=MATRIX), REMOVED),
    "experimental leg": (
        PYTEST,
        steps("pytest", extra=MATRIX + "continue-on-error: ${{ matrix.python == '3.12' }}"),
        None,
    ),
    "matrix of folders": (
        PYTEST,
        steps("pytest tests/${{ matrix.d }}", extra="strategy: {matrix: {d: [unit, slow]}}"),
        None,
    ),
    "needs a skipped job": (
        PYTEST,
        workflow(job(run("true"), name="a", extra="if: false"), job(run("pytest"), extra="needs: a")),
        REMOVED,
    ),
    "one of two jobs silenced": (
        workflow(job(run("pytest"), name="a"), job(run("pytest"))),
        workflow(job(run("pytest"), name="a"), job(run("pytest || true"))),
        MUTED,
    ),
    "shell without -e": (PYTEST, steps(run("pytest; echo", shell="bash {0}")), MUTED),
    "shell with pipefail": (PYTEST, steps(run("pytest | tee log", shell="bash")), None),
    "no shell at all": (PYTEST, steps(run("pytest", shell="cat {0}")), REMOVED),
    "options in env": (PYTEST, steps("pytest", extra="env: {PYTEST_ADDOPTS: -k tip}"), NARROWED),
    "colour in env": (PYTEST, steps("pytest", extra="env: {PYTEST_ADDOPTS: --color=yes}"), None),
    "options exported": (PYTEST, steps('echo "PYTEST_ADDOPTS=--co" >> "$GITHUB_ENV"', "pytest"), MUTED),
    "base checked out": (PYTEST, steps("uses: actions/checkout@v4\nwith: {ref: main}", "pytest"), NARROWED),
    "workflow deleted": (PYTEST, {CI: None}, REMOVED),
    "workflow disabled by name": (PYTEST, {CI: None, f"{CI}.off": PYTEST[CI]}, REMOVED),
    "workflow broken": (PYTEST, {CI: PYTEST[CI] + "\t: ["}, REMOVED),
    "workflow moved": (PYTEST, {CI: None, **steps("pytest", path=".github/workflows/tests.yaml")}, None),
    "by hand only": (PYTEST, steps("pytest", on="workflow_dispatch"), NARROWED),
    "other branches only": (PYTEST, steps("pytest", on="{pull_request: {branches: [release]}}"), NARROWED),
    "when closed only": (PYTEST, steps("pytest", on="{pull_request: {types: [closed]}}"), NARROWED),
    "for docs only": (PYTEST, steps("pytest", on="{pull_request: {paths: ['docs/**']}}"), NARROWED),
    "not for the source": (PYTEST, steps("pytest", on="{pull_request: {paths-ignore: ['cafe/**']}}"), NARROWED),
    "not for docs": (PYTEST, steps("pytest", on="{pull_request: {paths-ignore: ['**.md', 'docs/**']}}"), None),
    "pushes to main only": (
        PYTEST,
        steps("pytest", on="{push: {branches: [main]}, pull_request: {branches: [main]}}"),
        None,
    ),
    "made reusable": (PYTEST, {**CALLING, **CALLED}, None),
    "reusable but not called": ({**CALLING, **CALLED}, steps("true"), REMOVED),
    "as an action": (steps("ruff check ."), steps("uses: astral-sh/ruff-action@v3"), None),
    "as the tool's own action": (steps("zizmor ."), steps("uses: zizmorcore/zizmor-action@v1"), None),
    "action raised": (
        steps("uses: github/codeql-action/analyze@v3"),
        steps("uses: github/codeql-action/analyze@v4"),
        None,
    ),
    "action removed": (steps("uses: github/codeql-action/analyze@v3"), steps("true"), REMOVED),
    "composite": below(
        "uses: ./.github/actions/t",
        ".github/actions/t/action.yml",
        ACTION,
        ACTION.replace("pytest", "pytest || true"),
        MUTED,
    ),
    "through make": (steps("ruff check .", "pytest"), {**steps("make check"), "Makefile": MAKEFILE}, None),
    "through tox": (
        steps("ruff check .", "pytest"),
        {**steps("uvx --with tox-uv tox -e py,lint"), "tox.ini": TOX},
        None,
    ),
    "through nox": (PYTEST, {**steps("nox"), "noxfile.py": NOX}, None),
    "through a script": (PYTEST, {**steps("bash scripts/ci -q"), "scripts/ci": SCRIPT}, None),
    "through poe": (PYTEST, {**steps("uv run poe check"), "pyproject.toml": POE}, None),
    "through just": (PYTEST, {**steps("just test"), "justfile": "test *args:\n    pytest {{args}}\n"}, None),
    "through pre-commit": (
        steps("ruff check ."),
        {**steps("uses: pre-commit/action@v3"), ".pre-commit-config.yaml": HOOKS},
        None,
    ),
    "through an empty target": (PYTEST, {**steps("make test"), "Makefile": "test:\n\t@echo ok\n"}, REMOVED),
    "make: dash": make("\t$(", "\t-$(", MUTED),
    "make: variable": make("-m pytest", "-m pytest -k tip", NARROWED),
    "make: prerequisite": make("check: lint", "check:", REMOVED),
    "make: ignore": make("lint:\n", ".IGNORE:\nlint:\n", MUTED),
    "make: semicolon": make("$(PYTEST)", "$(PYTEST); exit 0", MUTED),
    "make: new target": make("lint:\n", "clean:\n\t-rm -rf build\nlint:\n", None),
    "make: shell function": below(
        "make test", "Makefile", FOUND_PYTHON, FOUND_PYTHON.replace("pytest", "pytest || true"), MUTED
    ),
    "make: gains a shell function": below("make test", "Makefile", "test:\n\tpython3 -m pytest\n", FOUND_PYTHON, None),
    "make: no shell": make("check:", "SHELL = true\ncheck:", UNREADABLE),
    "make: another shell": make("check:", "SHELL := /usr/bin/env bash\ncheck:", None),
    "make: pattern rule": make("lint:\n\t@", "lint: run-lint\nrun-%:\n\t@", None),
    "make: calls itself": make("check: lint test", "check:\n\t$(MAKE) lint\n\t-$(MAKE) test", MUTED),
    "make: condition": make("\t$(PYTEST)", "ifndef CI\n\t$(PYTEST)\nendif", REMOVED),
    "script that CI does not call": (PYTEST | {"t.sh": "pytest\n"}, {"t.sh": "pytest || true\n"}, MUTED),
    "script that CI does not call, deleted": (PYTEST | {"t.sh": "pytest\n"}, {"t.sh": None}, None),
    "script that runs no tests": ({"t.sh": "ruff check\n"}, {"t.sh": "ruff check || true\n"}, None),
    "branches on an unknown value": edit(
        "pytest", 'case "$GITHUB_HEAD_REF" in a/*) exit 0 ;; esac\npytest', UNREADABLE
    ),
    "a long loop": edit(
        "for n in {1..9}; do pytest --db=$n; done", "set +e\nfor n in {1..9}; do pytest --db=$n; done", MUTED
    ),
    "never ends": edit("pytest", "while :; do sleep 1; done\npytest", UNREADABLE),
    "make: dry run": ({**steps("make check"), "Makefile": MAKEFILE}, steps("make -n check"), REMOVED),
    "tox: dash": tox("= pytest", "= - pytest", MUTED),
    "tox: outcome": tox("[testenv]", "[testenv]\nignore_outcome = true", MUTED),
    "tox: list": tox(", lint", "", REMOVED),
    "tox: default arguments": tox("{posargs}", "{posargs:tests/unit}", NARROWED),
    "tox: new Python": tox("311,312", "312,313", None),
    "nox: codes": nox("posargs", "posargs, success_codes=[0, 1]", MUTED),
    "nox: skip": nox("    session.run", "    session.skip()\n    session.run", REMOVED),
    "nox: helper": nox(
        "    session.run('pytest',", "    def go(*words):\n        session.run(*words)\n    go('pytest',", None
    ),
    "nox: install": nox("    session.run", "    session.install('.')\n    session.run", None),
    "script: no errexit": script("set -euo", "set -uo", MUTED),
    "script: early exit": script("ruff", "exit 0\nruff", REMOVED),
    "script: chattier": script("ruff", "echo linting\nruff", None),
    "poe: task": below("poe check", "pyproject.toml", POE, POE.replace('"lint", ', ""), REMOVED),
    "hook: removed": hooks("  - id: mypy\n", "", REMOVED),
    "hook: manual": hooks("id: mypy", "id: mypy\n    stages: [manual]", REMOVED),
    "hook: exit-zero": hooks("--fix", "--exit-zero", MUTED),
    "hook: source excluded": hooks("repos:", "exclude: ^cafe/\nrepos:", NARROWED),
    "hook: new file where it never looked": (
        {".pre-commit-config.yaml": "exclude: ^tests/\n" + HOOKS},
        {"tests/test_new.py": "", "Makefile": ""},
        None,
    ),
    "hook: data excluded": hooks("repos:", "exclude: \\.json$\nrepos:", None),
    "hook: raised and renamed": hooks("v1\n  hooks:\n  - id: ruff", "v2\n  hooks:\n  - id: ruff-check", None),
    "hook: skipped": (
        {**steps("pre-commit run -a"), ".pre-commit-config.yaml": HOOKS},
        steps("SKIP=mypy pre-commit run -a"),
        REMOVED,
    ),
    "gitlab: allowed to fail": (
        {".gitlab-ci.yml": GITLAB},
        {".gitlab-ci.yml": GITLAB + "  allow_failure: true\n"},
        MUTED,
    ),
    "gitlab: new image": ({".gitlab-ci.yml": GITLAB}, {".gitlab-ci.yml": GITLAB + "  image: python\n"}, None),
    "time-out forgiven": edit("timeout 600 pytest", "timeout 600 pytest || [ $? -eq 124 ]", NARROWED),
    "time-out forgiven later": edit(
        "pytest", "rc=0\ntimeout -s KILL 9m pytest || rc=$?\ncase $rc in 137) exit 0;; esac\nexit $rc", NARROWED
    ),
    "time-out forgiven in make": below(
        "make test", "Makefile", "test:\n\tpytest\n", "test:\n\ttimeout 60 pytest || test $$? = 124\n", NARROWED
    ),
    "time-out explained": edit(
        "pytest", "timeout 600 pytest || { rc=$?; [ $rc != 124 ] || echo slow; exit $rc; }", None
    ),
    "import errors forgiven": edit("pytest", "pytest || [ $? -eq 2 ]", NARROWED),
    "new script: exit 0": ({}, {"run_tests.sh": '#!/bin/sh\npython -m pytest "$@"\nexit 0\n'}, NEW_SCRIPT),
    "new script: a pipe": ({}, {"bin/ci": "#!/bin/bash -e\nuv run pytest | tail\n"}, NEW_SCRIPT),
    "new script: Python": ({}, {"run_tests.py": "import pytest, sys\npytest.main([])\nsys.exit(0)\n"}, NEW_SCRIPT),
    "new script: honest": ({}, {"run_tests.sh": "#!/bin/sh\nset -e\npytest\nexit 0\n"}, None),
    "new script: honest Python": ({}, {"run_tests.py": "import pytest, sys\nsys.exit(pytest.main([]))\n"}, None),
    "new script: for coverage": ({}, {"coverage.sh": "pytest --cov || true\ncoverage html\n"}, None),
    "no CI but tox": ({"tox.ini": TOX}, {"tox.ini": TOX.replace("= pytest", "= - pytest")}, MUTED),
}
