"""What release 0.1.0 offered still works, and what it stored still opens whole.

The files beside this one were written by that release, or for it. Never regenerate them.
"""

import inspect
import json
import shutil
from dataclasses import asdict, fields, is_dataclass
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from projects import SOURCE

from gatekeeper.audit import pins
from gatekeeper.cli import cli
from gatekeeper.engine import shards
from gatekeeper.engine.standalone import open_standalone
from gatekeeper.github.comment_state import CommentState
from gatekeeper.repo import settings_file
from gatekeeper.report import LADDER, storage
from gatekeeper.rules import catalog
from gatekeeper.rungs.context import Options
from gatekeeper.rungs.verifiers.verifier import named
from gatekeeper.testing import times

V1 = Path(__file__).with_name("v1")
INTERFACE = json.loads((V1 / "interface.json").read_text())
ACTION = yaml.safe_load((V1.parents[2] / "action.yml").read_text())


def contains(now, then):
    """Whether `now` has all that `then` had. A table may have gained keys."""
    if isinstance(then, dict):
        return all(key in now and contains(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(contains, now, then))
    return now == then


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_commands_and_flags(name):
    command = cli
    for word in name.split():
        command = command.get_command(None, word)
    assert {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)} >= set(INTERFACE["commands"][name])


@pytest.mark.parametrize("name", INTERFACE["python"])
def test_the_python_api(name):
    module, _, attribute = name.rpartition(".")
    thing, released = getattr(import_module(module), attribute), INTERFACE["python"][name]
    if is_dataclass(thing) or inspect.isfunction(thing):  # in order, since they may be given by position
        parameters = inspect.signature(thing).parameters.values()
        by_position = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        assert by_position[: len(released["positional"])] == released["positional"]
        assert {p.name for p in parameters} >= set(released["keywords"])
    assert {*dir(thing), *getattr(thing, "__dict__", ())} | {
        f.name for f in (fields(thing) if is_dataclass(thing) else ())
    } >= set(released["members"])


def test_rungs_rules_exit_codes_and_the_action():
    from gatekeeper import GateError, UsageError, Verdict

    assert list(LADDER) == INTERFACE["rungs"]
    assert set(catalog()) >= set(INTERFACE["rules"])
    assert [each.exit_code for each in (Verdict.PASS, Verdict.FAIL, UsageError, GateError, Verdict.HOLD)] == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert all(set(ACTION[part]) >= set(INTERFACE[part]) for part in ("inputs", "outputs"))


def test_settings():
    stored = json.loads(json.dumps(asdict(settings_file.parse((V1 / "settings.toml").read_bytes(), "gatekeeper.toml"))))
    assert contains(stored, INTERFACE["settings"])


@pytest.mark.parametrize("name", ["report.json", "shard-1.json", "shard-2.json"])
def test_a_saved_report(name):
    text = (V1 / name).read_text()
    assert contains(json.loads(storage.dumps(storage.loads(text))), json.loads(text))


def test_the_state_in_the_comment():
    state = CommentState.parse((V1 / "comment.md").read_text())
    assert (state.base_branch, state.asked, state.reviewed) == ("main", ("octocat",), {"1": "a" * 40})
    assert state.report == storage.loads((V1 / "report.json").read_text())


def test_a_verifier_its_pin_the_test_times_and_the_shards(repo):
    shutil.copytree(V1 / "project", repo.root, dirs_exist_ok=True)
    repo.propose({SOURCE: ""}, project={})
    assert repo.cli("verifier", "test", "menu").returncode == 0
    with open_standalone(Options(repo.root)) as context:
        verifier = named(context, "menu")
        assert pins.read(verifier).sources == {"SPEC.md": pins.file_digest(verifier, "SPEC.md")}
        assert set(times.known(context.change.head, ".test_durations")) == {"t_menu.py::test_a", "t_menu.py::test_b"}
        merged = shards.merge([storage.loads((V1 / f"shard-{n}.json").read_text()) for n in (1, 2)], context)
    assert merged.rung("tests").summary == "2 passed in 2 shards"


@pytest.mark.parametrize("path", sorted(V1.glob("workflows/*.yml")), ids=lambda path: path.name)
def test_the_workflows_that_init_wrote(path):
    steps = [step for job in yaml.safe_load(path.read_text())["jobs"].values() for step in job["steps"]]
    ours = [step for step in steps if "gatekeeper" in step.get("uses", "")]
    assert ours
    assert all(set(step.get("with") or ()) <= set(ACTION["inputs"]) for step in ours)
