"""What a verifier's command runs, and which files it is made of. No process is started."""

import pytest
from verifier_samples import SETTINGS
from verifier_values import verifier_in

from gatekeeper.rungs.verifiers.dependencies import dependencies_of

PROJECT = {
    "Makefile": "check:\n\tsh ci/links.sh\n",
    "ci/links.sh": "grep -f ci/banned.txt README.md\n",
    "ci/banned.txt": "",
    "README.md": "",
    "scripts/check.py": '"""Unlike unused.py."""\nimport limits\nfrom shop import text\nopen("data/cells.txt")\n',
    "scripts/limits.py": "",
    "unused.py": "",
    "data/cells.txt": "",
    "shop/__init__.py": "",
    "shop/__main__.py": "",
    "shop/text.py": "",
    "tests/test_text.py": "",
}


def running(command):
    return verifier_in({**PROJECT, SETTINGS: f"command = '{command}'"})


@pytest.mark.parametrize(
    ("command", "kind", "programs"),
    [
        ("uv run --with x python -u scripts/check.py", "rule", ("scripts/check.py",)),
        ("cd ci && timeout 5s ./links.sh", "rule", ("ci/links.sh",)),
        ("python -m shop", "rule", ("shop/__main__.py",)),
        ("ruff check scripts/check.py", "rule", ()),
        (".venv/bin/pytest -q tests/test_text.py::test_a", "test", ("tests/test_text.py",)),
        ("pip install pytest && sh ci/links.sh", "rule", ("ci/links.sh",)),
    ],
)
def test_what_a_command_runs(command, kind, programs):
    verifier = running(command)
    assert (verifier.kind, verifier.programs) == (kind, programs)


@pytest.mark.parametrize(
    ("command", "own", "mentioned"),
    [
        ("python scripts/check.py", {"scripts/check.py", "scripts/limits.py"}, {"data/cells.txt"}),
        (
            "python scripts/check.py {case}",
            {"scripts/check.py", "scripts/limits.py", "data/cells.txt", "shop/__init__.py", "shop/text.py"},
            set(),
        ),
        ("sh ci/links.sh", {"ci/links.sh", "ci/banned.txt"}, {"README.md"}),
        ("make check", {"Makefile", "ci/links.sh"}, {"ci/banned.txt", "README.md"}),
    ],
)
def test_the_app_is_part_of_a_verifier_of_results_but_not_of_one_that_judges_the_repository(command, own, mentioned):
    needs = dependencies_of(running(command))
    assert (needs.own - {SETTINGS}, needs.mentioned) == (own, mentioned)
