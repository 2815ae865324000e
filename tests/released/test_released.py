"""What the releases offered still works, and what they stored still opens whole.

The files in v1/ (commit fa9cdfa), v2/ (3c9d3cd) and v3/ (52020e6) were written by that release, or for it.
Never regenerate them.
"""

import inspect
import json
import shutil
from dataclasses import asdict, fields, is_dataclass, replace
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from projects import SOURCE

from gatekeeper.audit import pins
from gatekeeper.cli import cli
from gatekeeper.engine.standalone import open_standalone
from gatekeeper.github import saved_reports
from gatekeeper.github.comment_state import CommentState
from gatekeeper.repo import settings_file
from gatekeeper.report import DETERMINISTIC, LADDER, storage
from gatekeeper.rules import catalog
from gatekeeper.rungs.context import Options
from gatekeeper.testing import times

HERE = Path(__file__).parent
V1, V2, V3 = RELEASES = (HERE / "v1", HERE / "v2", HERE / "v3")
INTERFACES = {release: json.loads((release / "interface.json").read_text()) for release in RELEASES}
ACTION = yaml.safe_load((HERE.parents[1] / "action.yml").read_text())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def each_entry(part):
    entries = [(release, *entry) for release, interface in INTERFACES.items() for entry in interface[part].items()]
    params = [pytest.param(name, released, id=f"{release.name}-{name}") for release, name, released in entries]
    return pytest.mark.parametrize(("name", "released"), params)


def contains(now, then):
    """Whether `now` has all that `then` had. A table may have gained keys."""
    if isinstance(then, dict):
        return all(key in now and contains(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(contains, now, then))
    return now == then


@each_entry("commands")
def test_commands_and_flags(name, released):
    command = cli
    for word in name.split():
        command = command.get_command(None, word)
    assert {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)} >= set(released)


@each_entry("python")
def test_the_python_api(name, released):
    module, _, attribute = name.rpartition(".")
    thing = getattr(import_module(module), attribute)
    if is_dataclass(thing) or inspect.isfunction(thing):  # in order, since they may be given by position
        parameters = inspect.signature(thing).parameters.values()
        by_position = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        assert by_position[: len(released["positional"])] == released["positional"]
        assert {p.name for p in parameters} >= set(released["keywords"])
    assert {*dir(thing), *getattr(thing, "__dict__", ())} | {
        f.name for f in (fields(thing) if is_dataclass(thing) else ())
    } >= set(released["members"])


@each_release
def test_rungs_rules_exit_codes_and_the_action(release):
    from gatekeeper import GateError, UsageError, Verdict

    interface = INTERFACES[release]
    assert [name for name in LADDER if name in interface["rungs"]] == interface["rungs"]
    assert set(catalog()) >= set(interface["rules"])
    assert [each.exit_code for each in (Verdict.PASS, Verdict.FAIL, UsageError, GateError, Verdict.HOLD)] == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert all(set(ACTION[part]) >= set(interface[part]) for part in ("inputs", "outputs"))


@each_release
def test_settings(release):
    config = settings_file.parse((release / "settings.toml").read_bytes(), "gatekeeper.toml")
    assert contains(json.loads(json.dumps(asdict(config))), INTERFACES[release]["settings"])


@each_release
@pytest.mark.parametrize("name", ["report.json", "shard-1.json", "shard-2.json"])
def test_a_saved_report(release, name):
    text = (release / name).read_text()
    assert contains(json.loads(storage.dumps(storage.loads(text))), json.loads(text))


def test_the_state_in_the_comment():
    first, second = (CommentState.parse((release / "comment.md").read_text()) for release in (V1, V2))
    assert (first.base_branch, first.asked, first.reviewed) == ("main", ("octocat",), {"1": "a" * 40})
    assert first.report == storage.loads((V1 / "report.json").read_text())
    report = storage.loads((V2 / "report.json").read_text())
    assert (second.base_branch, second.required, second.reviewed) == ("main", ("menu",), {"100": report.head})
    assert second.report == replace(report, rungs=tuple(replace(rung, facts={}) for rung in report.rungs))
    assert second.report.rung("integrity").lifted_by == ("omar",)


def test_the_state_in_the_comment_keeps_the_judges_probes():
    state = CommentState.parse((V3 / "comment.md").read_text())
    report = storage.loads((V3 / "report.json").read_text())
    assert (state.asked, state.required, state.reviewed) == (("maria", "omar"), ("menu",), {"103": report.head})
    assert state.report == replace(report, rungs=tuple(replace(rung, facts={}) for rung in report.rungs))
    [probe] = state.probes
    assert (probe["file"], probe["path"], probe["line"]) == ("test_rounds_down.py", "menu.py", 2)
    assert probe["why"] == "price(5) was 2, and is now 3"
    assert probe["code"].endswith("assert price(5) == 2\n")


@each_release
def test_a_verifier_its_pin_the_test_times_and_the_shards(repo, release):
    shutil.copytree(release / "project", repo.root, dirs_exist_ok=True)
    repo.propose({SOURCE: ""}, project={})
    assert repo.cli("verifier", "test", "menu").returncode == 0
    with open_standalone(Options(repo.root)) as context:
        verifier = context.verifiers.sides.named("menu")
        assert pins.read(verifier).sources == {"SPEC.md": pins.file_digest(verifier, "SPEC.md")}
        assert set(times.known(context.change.head, ".test_durations")) == {"t_menu.py::test_a", "t_menu.py::test_b"}
        files = sorted(release.glob("shard-*.json"))
        merged = saved_reports.merged(files, storage.loads(files[0].read_text()).head, context)
    assert merged.rung("tests").summary == "2 passed in 2 shards"
    assert tuple(rung.name for rung in merged.rungs) == DETERMINISTIC


@pytest.mark.parametrize("release", [V2, V3], ids=lambda path: path.name)
def test_a_pending_verifier_still_waits_for_its_work(repo, release):
    shutil.copytree(release / "project", repo.root, dirs_exist_ok=True)
    repo.propose({SOURCE: ""}, project={})
    assert any("'winter' is pending: no stew" in note for note in repo.rung("verifiers").notes)
    assert repo.rung("verifiers", require=("winter",)).status == "fail"


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("v*/workflows/*.yml")), ids=lambda path: f"{path.parts[-3]}-{path.name}"
)
def test_the_workflows_that_init_wrote(path):
    steps = [step for job in yaml.safe_load(path.read_text())["jobs"].values() for step in job["steps"]]
    ours = [step for step in steps if "gatekeeper" in step.get("uses", "")]
    assert ours
    assert all(set(step.get("with") or ()) <= set(ACTION["inputs"]) for step in ours)
