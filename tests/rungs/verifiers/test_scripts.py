"""Which scripts outside the verifiers' folder are checks."""

from projects import append
from verifier_samples import NO_TABS, NO_TABS_CASES, fired, moved, review

REFUSES = "import sys\nsys.exit('no')\n"
WORKFLOW = ".github/workflows/ci.yml"
CI = "on: pull_request\njobs:\n  test:\n    steps:\n      - run: pytest\n"


def flagged(result):
    return sorted(found.path for found in result.findings)


def test_a_check_is_known_by_its_name_and_its_folder(repo):
    checks = [
        ".github/scripts/validateSchema.js",
        "backend/scripts/lint_sql.py",
        "ci/verify-links.sh",
        "scripts/checks/prints.py",
        "scripts/guard_imports.py",
        "scripts/spellcheck.py",
        "tools/license_checker.py",
        "tools/verify_checksums.py",
    ]
    others = [
        "scripts/checkout_release.py",
        "scripts/checksums.py",
        "scripts/checkpoint.py",
        "scripts/check_out.sh",
        "scripts/invalidate_cache.py",
        "scripts/healthcheck.py",
        "scripts/checklist.md",
        "scripts/test_check.py",
        "scripts/_check_helpers.py",
        "scripts/check_weather.py",
        "shop/validate.py",
        "shop/tools/validate.py",
        "tests/check_all.py",
        ".github/workflows/check.yml",
    ]
    head = {path: f"{REFUSES}# {path}\n" for path in (*checks, *others)}
    base = {"shop/__init__.py": "", "gatekeeper.toml": '[verifiers]\nignore = ["scripts/check_weather.py"]\n'}
    result = review(repo, head, base)
    assert (flagged(result), fired(result)) == (checks, ["no-bad-case"])


def test_or_by_the_workflow_step_that_starts_running_it(repo):
    steps = """\
      - run: python scripts/old.py
      - name: Check the licences
        run: cd legal && uv run --with x python -u licences.py
      - run: ./no_prints.sh
        working-directory: misc
      - run: python scripts/build_docs.py
      - run: python scripts/banner.py
      - name: Verify the build
        run: ruff check scripts/other.py && python -m shop.cli
"""
    names = ("scripts/old.py", "legal/licences.py", "scripts/build_docs.py", "scripts/other.py", "shop/cli.py")
    base = dict.fromkeys(names, REFUSES) | {"misc/no_prints.sh": "exit 1\n", "scripts/banner.py": "print('hi')\n"}
    base |= {"shop/__init__.py": "", WORKFLOW: CI + steps.partition("\n")[0] + "\n"}
    assert flagged(review(repo, {WORKFLOW: CI + steps}, base)) == ["legal/licences.py", "misc/no_prints.sh"]


def test_a_script_that_only_runs_the_suite_is_no_verifier(repo):
    runs = '#!/bin/sh\nset -e\ncd "$(dirname "$0")/.."\nruff check .\nuv run pytest -q "$@"\necho ok\n'
    head = {"scripts/check.sh": runs, "scripts/verify.py": "import pytest, sys\nsys.exit(pytest.main())\n"}
    head["scripts/check_more.sh"] = runs + "! grep -r TODO cafe\n"
    assert flagged(review(repo, head)) == ["scripts/check_more.sh"]


def test_an_old_script_may_be_edited_or_moved(repo):
    base = {**NO_TABS, "tools/check_a.py": REFUSES}
    assert review(repo, {**moved(NO_TABS, "scripts/", "ci/"), "tools/check_a.py": append("#\n")}, base).findings == ()


def test_a_script_gets_its_cases_through_a_command(repo):
    assert review(repo, {**NO_TABS, **NO_TABS_CASES}).summary == "1 proven"


def test_naming_a_script_in_a_command_does_not_prove_it(repo):
    head = {**NO_TABS, **NO_TABS_CASES, "scripts/check_more.sh": "true\n"}
    head["verifiers/tabs/verifier.toml"] = 'command = "sh scripts/check_more.sh && scripts/check_tabs.sh"\n'
    assert flagged(review(repo, head)) == ["scripts/check_more.sh"]
