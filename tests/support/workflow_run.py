"""A stand-in for GitHub's scheduler: it runs a workflow's jobs and steps on this machine, as the current user.

Our runner action and every `run:` are real. Other actions are imitated, and services must be running already.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from standin import TOKEN

from gatekeeper.repo.workflows import expressions

ROOT = Path(__file__).parents[2]
TOOL_CACHE = Path(os.environ.get("RUNNER_TOOL_CACHE", "/opt/hostedtoolcache"))
CONTEXTS = dict.fromkeys(("github", "steps", "needs", "matrix", "inputs", "env", "runner", "vars", "job"))


@dataclass
class Job:
    result: str = "skipped"
    outputs: dict = field(default_factory=dict)
    log: str = ""
    seconds: float = 0


def run_workflow(runner, path, event="pull_request", payload=None, env=()):
    """Return each job's result by name. `runner` has an open pull request."""
    workflow = yaml.load(Path(path).read_text(), yaml.BaseLoader)
    known = CONTEXTS | {"github.event_name": event, "github.token": TOKEN, "github.event.pull_request.state": "open"}
    jobs, artifacts = {}, {}
    for name, job in workflow["jobs"].items():
        needed = jobs[job["needs"]].result if "needs" in job else "success"
        jobs[name] = Job()
        if _runs(job, known, needed == "success"):
            began = time.monotonic()
            machine = _Machine(
                runner, event, payload, dict(env), artifacts, can_write="write" in job["permissions"].values()
            )
            jobs[name] = machine.run_job(job, known)
            jobs[name].seconds = time.monotonic() - began
        known |= {f"needs.{name}.outputs.{key}": value for key, value in jobs[name].outputs.items()}
        known[f"needs.{name}.result"] = jobs[name].result
    return jobs


def _runs(entry, known, all_went_well):
    regardless = re.search(r"always\(|cancelled\(", entry.get("if", ""))
    return (all_went_well or regardless) and expressions.condition(entry.get("if"), known) is True


def _filled(table, known):
    return {key: expressions.interpolate(value, known) for key, value in (table or {}).items()}


class _Machine:
    def __init__(self, runner, event, payload, env, artifacts, can_write):
        self.workspace, self.artifacts, self.log = runner.checkout(), artifacts, ""
        self.github, self.can_write = runner.github, can_write
        given = runner.environment(self.workspace, event, payload, {})
        own = {name: value for name, value in os.environ.items() if not name.startswith(("VIRTUAL_ENV", "PYTEST"))}
        self.env = own | {name: value for name, value in given.items() if not name.startswith("INPUT_")} | env

    def run_job(self, job, known):
        known = known | {"runner.temp": self.env["RUNNER_TEMP"], "github.workspace": str(self.workspace)}
        self.env |= _filled(job.get("env"), known)
        writes_before = len(self.github.statuses), len(self.github.comments)
        went_well = self.run_steps(job["steps"], known, {})
        assert self.can_write or writes_before == (len(self.github.statuses), len(self.github.comments))
        assert TOKEN not in self.log
        return Job("success" if went_well else "failure", _filled(job.get("outputs"), known), self.log)

    def run_steps(self, steps, known, outer_env):
        """Adds the steps' outputs to `known`."""
        went_well = True
        for step in steps:
            known |= {f"env.{name}".lower(): value for name, value in self.env.items()}
            if _runs(step, known, went_well):
                env = outer_env | _filled(step.get("env"), known)
                is_ok, outputs = self.shell(step, known, env) if "run" in step else self.action(step, known, env)
                known |= {f"steps.{step.get('id')}.outputs.{key}".lower(): value for key, value in outputs.items()}
                went_well &= is_ok or step.get("continue-on-error") == "true"
        return went_well

    def shell(self, step, known, env):
        files = {name: Path(self.env[f"GITHUB_{name}"]) for name in ("OUTPUT", "ENV", "PATH")}
        for file in files.values():
            file.write_text("")
        flags = ["-eo", "pipefail"] if step.get("shell") == "bash" else ["-e"]
        done = subprocess.run(
            ["bash", *flags, "-c", expressions.interpolate(step["run"], known)],
            cwd=self.workspace / expressions.interpolate(step.get("working-directory", "."), known),
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        said = f"$ {step['run'].strip()}\n{done.stdout}[exit code {done.returncode}]\n"
        print(said, flush=True)
        self.log += said
        outputs, exported = (
            dict(line.split("=", 1) for line in files[name].read_text().splitlines()) for name in ("OUTPUT", "ENV")
        )
        self.env |= exported
        self.env["PATH"] = os.pathsep.join([*files["PATH"].read_text().splitlines(), self.env["PATH"]])
        return done.returncode == 0, outputs

    def action(self, step, known, env):
        name, inputs = step["uses"].partition("@")[0], _filled(step.get("with"), known)
        if name.endswith("/runner"):
            return self.composite(ROOT / "runner", inputs, known, env)
        if name == "actions/setup-python":
            self.set_up_python(inputs)
        elif name == "actions/upload-artifact":
            self.artifacts[inputs["name"]] = Path(inputs["path"]).read_bytes()
        elif name == "actions/download-artifact":
            for artifact, content in self.artifacts.items():
                (folder := Path(inputs["path"], artifact)).mkdir(parents=True)
                (folder / "report.json").write_bytes(content)
        else:  # the checkout is made already, and the program that any other installs must be on the PATH
            assert re.search(r"^actions/(checkout|cache)|setup|install|redis", name), f"{name} cannot be imitated"
        return True, {}

    def composite(self, folder, given, known, env):
        action = yaml.load((folder / "action.yml").read_text(), yaml.BaseLoader)
        assert given.keys() <= action["inputs"].keys()
        inputs = _filled({name: each.get("default", "") for name, each in action["inputs"].items()}, known) | given
        inner = {key: value for key, value in known.items() if not key.startswith("steps.")}
        inner |= {f"inputs.{name}": value for name, value in inputs.items()}
        went_well = self.run_steps(action["runs"]["steps"], inner, env | {"GITHUB_ACTION_PATH": str(folder)})
        assert not Path(inner.get("steps.install.outputs.folder", "/nowhere")).exists()
        return went_well, _filled({name: each["value"] for name, each in action["outputs"].items()}, inner)

    def set_up_python(self, inputs):
        """Make a new environment from the tool cache's Python of that version, or else from our own."""
        file = self.workspace / inputs.get("python-version-file", ".python-version")
        version = inputs.get("python-version") or file.read_text().strip()
        base = next(TOOL_CACHE.glob(f"Python/{version}*/x64/bin/python3"), sys.executable)
        folder = self.workspace.parent / "python"
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([base, "-m", "venv", folder], check=True)
        programs = [f"{folder}/bin", os.path.dirname(base), self.env["PATH"]]  # uv wants the one that is no environment
        self.env |= {"pythonLocation": str(folder), "PATH": os.pathsep.join(programs)}
