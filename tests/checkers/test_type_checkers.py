"""The project's own type checker decides. ty and pyrefly stand for the rest here; tests/slow tries them all."""

import pytest
from projects import SOURCE, append, rules, swap

USES = {
    "ty": {"pyproject.toml": '[tool.ty.src]\ninclude = ["cafe"]\n'},
    "pyrefly": {"pyproject.toml": "", "pyrefly.toml": 'project-includes = ["cafe"]\n'},
}
OFF = {
    "ty": {"pyproject.toml": append('exclude = ["cafe/bill.py"]\n')},
    "pyrefly": {"pyrefly.toml": append("[errors]\nbad-return = false\n")},
}
ONLY_MYPY_OBJECTS = "\n\ndef label(n: int) -> str:\n    text = n + 1\n    text = str(text)\n    return text\n"
WRONG = "\n\ndef size(n: int) -> str:\n    return n\n"


@pytest.mark.parametrize("tool", ["ty", pytest.param("pyrefly", marks=pytest.mark.slow)])
def test_only_its_new_findings_count_and_it_cannot_be_silenced(repo, tool):
    repo.propose({SOURCE: append(ONLY_MYPY_OBJECTS)}, {**USES[tool], "cafe/old.py": WRONG})
    assert repo.rung("mypy").summary == f"{tool}: nothing new; 1 from before"
    assert [(f.rule, f.path) for f in repo.write({SOURCE: append(WRONG)}).rung("mypy").findings] == [
        ("mypy/new", SOURCE)
    ]
    only_static = repo.root.parent / "settings.toml"
    only_static.write_text("[tests]\nenabled = false\n")
    repo.write({SOURCE: swap("return n\n", f"return n  # {tool}: ignore\n")})
    assert rules(repo.rung("integrity", config=only_static)) == ["integrity/finding-hidden"]
    repo.write({SOURCE: lambda text: text.partition("\n\ndef size")[0], **OFF[tool]})
    assert "integrity/tool-off" in rules(repo.rung("integrity", config=only_static))


@pytest.mark.slow
def test_a_checker_that_is_not_installed_is_named_and_its_settings_are_guarded(repo, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    base = {"pyproject.toml": "", "pyrightconfig.json": '{"typeCheckingMode": "strict", // ours\n}'}
    repo.propose({SOURCE: append(ONLY_MYPY_OBJECTS), "pyrightconfig.json": swap("strict", "off")}, base)
    result = repo.rung("mypy")
    assert (result.status, rules(result)) == ("pass", ["mypy/unconfirmed"])
    assert "the project uses pyright, which is not installed" in result.findings[0].message
    assert rules(repo.rung("integrity")) == ["integrity/not-compared"]


@pytest.mark.slow
def test_naming_an_absent_checker_does_not_turn_errors_into_warnings(repo, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    repo.propose({SOURCE: append(WRONG), "pyproject.toml": "[tool.pyright]\n"})
    assert rules(repo.rung("mypy")) == ["mypy/new"]


ASSIGNS = '\n\nsize: int = "big"\n'
TY_WARNS = '[src]\ninclude = ["cafe"]\n[rules]\ninvalid-assignment = "warn"\n'
PYREFLY_WARNS = 'project-includes = ["cafe"]\nerrors.bad-assignment = "warn"\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        pytest.param("ty.toml", TY_WARNS, ["mypy/new"], marks=pytest.mark.slow),
        ("ty.toml", TY_WARNS + "[terminal]\nerror-on-warning = false\n", []),
        ("pyrefly.toml", PYREFLY_WARNS + 'min-severity = "warn"\n', ["mypy/new"]),
        pytest.param("pyrefly.toml", PYREFLY_WARNS, [], marks=pytest.mark.slow),
    ],
)
def test_the_settings_say_whether_a_warning_counts_whatever_else_a_tree_holds(repo, name, text, expected):
    base = {"pyproject.toml": "", name: text, "cafe/error.py": WRONG, "cafe/warning.py": ASSIGNS}
    assert rules(repo.propose({SOURCE: append(ASSIGNS)}, base).rung("mypy")) == expected
    repo.git("checkout", "main", "--", SOURCE)
    assert rules(repo.write({"cafe/error.py": ""}).rung("mypy")) == []


@pytest.mark.slow
def test_a_change_of_checker_in_a_task_runner_is_seen_in_spite_of_the_cache(repo):
    repo.propose({SOURCE: append(ONLY_MYPY_OBJECTS)}, {"pyproject.toml": ""})
    assert rules(repo.rung("mypy", use_cache=True)) == ["mypy/new"]
    repo.commit({"Makefile": "types:\n\tty check\n"})
    repo.git("branch", "-f", "main", "HEAD")
    assert repo.rung("mypy", use_cache=True).summary.startswith("ty: ")
