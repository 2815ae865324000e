"""Fills in the workflow templates for `gatekeeper init`."""

from __future__ import annotations

import json
import posixpath
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE
from gatekeeper.github import workflow_text
from gatekeeper.github.existing_ci.placing import Place, Setup
from gatekeeper.github.workflow_text import PINS, of_steps, of_table

FOLDER = ".github/workflows"
JUDGE_KEY_INPUT = f"judge-api-key: ${{{{ secrets.{JUDGE_KEY_VARIABLE} }}}}"
_DEPENDENCY_FILES = (
    *("*.lock", "pylock.toml", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "tox.ini"),
    *("*requirements*.txt", "requirements/*.txt"),
)
# A placeholder alone on its line stands for any number of lines. Any other stands for a part of its line.
_PLACEHOLDER = re.compile(r"(?m)^(?P<indent> *)%(?P<lines>[A-Z_]+)%\n|%(?P<words>[A-Z_]+)%")
_RUNNER_FOLDER = "/runner"


def is_an_image(action: str) -> bool:
    return action.startswith("docker://")


def for_the_container(action: str) -> str:
    """Return the reference of the container action, given that of either action."""
    place, at, ref = action.partition("@")
    is_the_runners = place.endswith(_RUNNER_FOLDER) and place.count("/") > (0 if place[:2] == "./" else 1)
    if is_an_image(action) or not is_the_runners:
        return action
    return ("./" if place == f".{_RUNNER_FOLDER}" else place.removesuffix(_RUNNER_FOLDER)) + at + ref


def for_the_runner(action: str) -> str:
    place, at, ref = for_the_container(action).partition("@")
    return place.rstrip("/") + _RUNNER_FOLDER + at + ref


@dataclass(frozen=True)
class Workflows:
    action: str  # what follows `uses:` for the container action
    project: str = ""
    shards: int = 1
    forks: bool = True
    audit: bool = False
    default_branch: str = "main"
    setup: Setup = field(default_factory=Setup)
    has_judge: bool = False

    def files(self) -> dict[str, str]:
        """Paths from the repository's root, and what they hold."""
        parts = self._words() | self._blocks()
        saving = _filled("upload", parts | {"PART": ""})
        parts |= {
            "SAVING_FOR_FORKS": saving if self.forks else "",
            "SAVING": _filled("upload", parts | {"PART": "-${{ matrix.shard }}"}) if self.shards > 1 else saving,
            "RESTORING": _filled("restore", parts) if self._has_a_cache else "",
        }
        jobs = ["check" if self.publishes_apart else "gate", *(["save"] if self._has_a_cache else [])]
        parts["JOBS"] = "\n".join(_filled(name, parts) for name in jobs)
        templates = {"": "workflow"}
        templates |= {f"-{name}": name for name, wanted in (("forks", self.forks), ("audit", self.audit)) if wanted}
        return {main_file(self.project, suffix): _filled(name, parts) for suffix, name in templates.items()}

    @property
    def publishes_apart(self) -> bool:
        """The project's own steps run the change's code with sudo, so their job must never hold a token that writes."""
        return self.shards > 1 or bool(self.setup.steps) or self.setup.place is Place.RUNNER

    @property
    def _has_a_cache(self) -> bool:
        """On the runner, the project's own steps install it, with their own caches."""
        return self.setup.place is Place.CONTAINER

    def _words(self) -> dict[str, str]:
        slug = _slug(self.project)
        light = self.action if is_an_image(self.action) else for_the_runner(self.action)  # it needs no image built
        return {
            "CHECKOUT": PINS["actions/checkout"],
            "UPLOAD": PINS["actions/upload-artifact"],
            "DOWNLOAD": PINS["actions/download-artifact"],
            "CACHE": PINS["actions/cache"],
            "RESTORE": PINS["actions/cache/restore"],
            "ACTION": workflow_text.reference(light if self.setup.place is Place.RUNNER else self.action),
            "LIGHT_ACTION": workflow_text.reference(light),
            "TITLE": f" {slug}".rstrip(),
            "NAME": f"gatekeeper-{slug or 'root'}",
            "DEPENDENCIES": ", ".join(f"'**/{name}'" for name in _DEPENDENCY_FILES),
        }

    def _blocks(self) -> dict[str, str]:
        setup, is_sharded = self.setup, self.shards > 1
        checking = self._inputs(posixpath.join(setup.checkout.get("path", ""), self.project)) | setup.inputs
        shards = ", ".join(map(str, range(1, self.shards + 1)))
        branch = json.dumps(self.default_branch, ensure_ascii=False)
        return {
            "PUSH": f"push:\n  branches: [{branch}]" if self._has_a_cache else "",
            "READS_CACHES": "actions: read # whose caches there are" if self._has_a_cache else "",
            "CACHE_INPUT": "cache: ${{ runner.temp }}/gatekeeper-cache" if self._has_a_cache else "",
            "MATRIX": f"strategy:\n  fail-fast: false\n  matrix:\n    shard: [{shards}]" if is_sharded else "",
            "ONLY_SAVING": "shard: ${{ matrix.shard }}/${{ strategy.job-total }}" if is_sharded else "publish: false",
            "MACHINE": of_table({"runs-on": "ubuntu-latest", **setup.machine}),
            "CHECKOUT_INPUTS": of_table(setup.checkout),
            "CHECKOUT_WITH_HISTORY": of_table({**setup.checkout, "fetch-depth": 0}),
            "SETUP": of_steps(setup.steps),
            "INPUTS": of_table(self._inputs(self.project)),
            "JUDGE_KEY": JUDGE_KEY_INPUT if self.has_judge else "",
            "CHECKING_INPUTS": of_table(checking),
            "AUDIT_INPUTS": of_table({"with": checking} if checking else {}),
            "VARIABLES": of_table({"env": setup.variables} if setup.variables else {}),
        }

    def _inputs(self, folder: str) -> dict[str, str]:
        inputs = {"working-directory": folder.rstrip("/")} if folder else {}
        if is_an_image(self.action):  # an image has no action.yml to give the default
            inputs["token"] = "${{ github.token }}"
        return inputs


def main_file(project: str, suffix: str = "") -> str:
    """Return the path of a project's workflow, from the repository's root."""
    stem = "-".join(filter(None, ("gatekeeper", _slug(project))))
    return f"{FOLDER}/{stem}{suffix}.yml"


def _slug(project: str) -> str:
    return re.sub(r"[^\w.]+", "-", project).strip("-")


def _filled(template: str, parts: Mapping[str, str]) -> str:
    """Fill a template in one pass, so that nothing copied from the project's job is taken for a placeholder."""

    def fill(found: re.Match[str]) -> str:
        if found["words"]:
            return parts[found["words"]]
        block = parts[found["lines"]].rstrip("\n")
        return textwrap.indent(block, found["indent"]) + "\n" if block else ""

    return _PLACEHOLDER.sub(fill, Path(__file__).with_name("templates").joinpath(f"{template}.yml").read_text())
