"""Settings that someone wrote are either applied or refused. They never give way to the defaults in silence."""

import pytest
from projects import rules

from gatekeeper.errors import UsageError
from gatekeeper.repo import settings_file
from gatekeeper.repo.tree import Tree

REQUIRE = '[human]\nmode = "require"\n'
SHARED = '[tool.gatekeeper.human]\nmode = "require"\n'


def load(files):
    data = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    return settings_file.load(Tree(None, {}).overlay(data))


@pytest.mark.parametrize(
    "name",
    [
        "Gatekeeper.toml",
        ".gatekeeper.toml",
        "gatekeeper.toml.txt",
        "gatekeeper.TOML",
        "gatekeeper.toml ",
        "gate-keeper.toml",
        "gatekeper.toml",
        ".github/gatekeeper.toml",
        ".gatekeeper/config.toml",
    ],
)
def test_a_file_with_nearly_the_right_name_is_named(name):
    with pytest.raises(UsageError, match=f"'{name}' is not read"):
        load({name: REQUIRE})


@pytest.mark.parametrize("table", ["tool.Gatekeeper", "gatekeeper", "tools.gatekeeper", "tool.gatekeper"])
def test_a_table_with_nearly_the_right_name_is_named(table):
    with pytest.raises(UsageError, match=rf"\[{table}\] is not read"):
        load({"pyproject.toml": f'[{table}.human]\nmode = "require"\n'})
    with pytest.raises(UsageError, match="is not read"):
        load({"setup.cfg": f"[{table}]\nreport_only = true\n"})


def test_other_files_and_tables_are_left_alone():
    others = ("gatekeeper.yaml", "gatekeeper.toml.example", "gatekeeper-strict.toml", "api/gatekeeper.toml")
    shared = '[project]\nname = "gatekeeper"\n[project.scripts]\ngatekeeper = "a:b"\n[tool.bookkeeper]\n'
    assert load({**dict.fromkeys(others, REQUIRE), "pyproject.toml": shared}).human.mode == "request"
    assert load({"pyproject.toml": "[broken\n"}).human.mode == "request"


def test_pyproject_in_another_encoding_is_read_or_refused():
    assert load({"pyproject.toml": SHARED.encode("utf-16")}).human.mode == "require"
    for encoding in ("utf-16-le", "utf-32"):
        with pytest.raises(UsageError, match=r"pyproject\.toml: not valid TOML"):
            load({"pyproject.toml": SHARED.encode(encoding)})


def test_a_link_is_followed_and_its_target_is_guarded(repo):
    repo.propose({}, {"conf/gate.toml": REQUIRE})
    (repo.root / "gatekeeper.toml").symlink_to("conf/gate.toml")
    assert rules(repo.check(up_to="compile")) == ["integrity/gate-changed"]
    base = repo.commit()
    (found,) = repo.write({"conf/gate.toml": ""}).check(base=base, up_to="compile").findings
    assert (found.rule, found.path) == ("integrity/gate-changed", "conf/gate.toml")
    (found,) = repo.write({"conf/gate.toml": None}).check(base=base, up_to="compile").findings
    assert "links to conf/gate.toml" in found.message


def test_a_misnamed_file_cannot_be_merged_and_can_be_renamed(repo):
    repo.propose({"Gatekeeper.toml": REQUIRE})
    assert rules(repo.check(up_to="compile")) == ["integrity/broken-settings"]
    repo.git("mv", "Gatekeeper.toml", "gatekeeper.toml")
    assert rules(repo.check(base="HEAD", up_to="compile")) == ["integrity/gate-changed"]
