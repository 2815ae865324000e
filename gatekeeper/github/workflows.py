"""Fills in the workflow templates for `gatekeeper init`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = ".github/workflows"
_PINS = {
    "CHECKOUT": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "UPLOAD": "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1",
    "DOWNLOAD": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
    "CACHE": "actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0",
    "RESTORE": "actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0",
}
_DEPENDENCY_FILES = "'**/*.lock', '**/pyproject.toml', '**/*requirements*.txt'"


@dataclass(frozen=True)
class Workflows:
    action: str  # what follows `uses:`
    project: str = ""
    shards: int = 1
    forks: bool = True
    audit: bool = False
    default_branch: str = "main"

    def files(self) -> dict[str, str]:
        """Paths from the repository's root, and what they hold."""
        templates = {"": "shards" if self.shards > 1 else "gate"}
        templates |= {f"-{name}": name for name, wanted in (("forks", self.forks), ("audit", self.audit)) if wanted}
        stem = "-".join(filter(None, ("gatekeeper", self._slug)))
        return {f"{FOLDER}/{stem}{suffix}.yml": self._filled(name) for suffix, name in templates.items()}

    @property
    def _slug(self) -> str:
        return re.sub(r"[^\w.]+", "-", self.project).strip("-")

    def _filled(self, name: str) -> str:
        text = _template(name)
        if name == "gate" and not self.forks:  # nothing would read the saved report
            text = text.partition("      - if: always()")[0]
        if name in ("gate", "shards"):
            text = text.replace("%RESTORING%\n", _template("restore")) + _template("save")
        inputs = [f"working-directory: {json.dumps(self.project, ensure_ascii=False)}"] if self.project else []
        if self.action.startswith("docker://"):  # an image has no action.yml to give the default
            inputs.append("token: ${{ github.token }}")
        text = re.sub(r"( +)%INPUTS%\n", lambda found: "".join(f"{found[1]}{line}\n" for line in inputs), text)
        values = _PINS | {
            "ACTION": self.action,
            "TITLE": f" {self._slug}".rstrip(),
            "NAME": f"gatekeeper-{self._slug or 'root'}",
            "BRANCH": json.dumps(self.default_branch, ensure_ascii=False),
            "DEPENDENCIES": _DEPENDENCY_FILES,
            "SHARDS": ", ".join(map(str, range(1, self.shards + 1))),
        }
        return re.sub(r"%([A-Z]+)%", lambda found: values[found[1]], re.sub(r" +with:\n\Z", "", text))


def _template(name: str) -> str:
    return Path(__file__).with_name("templates").joinpath(f"{name}.yml").read_text()
