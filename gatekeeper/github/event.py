"""Reads the event, the repository and the URLs of this run from the runner's variables."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatekeeper.errors import UsageError
from gatekeeper.render.origin import Origin

_NEEDED = ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_REPOSITORY", "GITHUB_API_URL")


@dataclass(frozen=True)
class Event:
    name: str
    payload: Mapping[str, Any]
    repository: str
    api_url: str
    server_url: str
    workspace: Path
    run_id: str
    rerun: bool

    @classmethod
    def read(cls) -> Event:
        if missing := [name for name in _NEEDED if not os.environ.get(name)]:
            raise UsageError(
                f"{missing[0]} is not set; this command is for GitHub Actions; elsewhere, run `gatekeeper check`"
            )
        name, path, repository, api_url = (os.environ[name] for name in _NEEDED)
        if not api_url.startswith(("https://", "http://")):
            raise UsageError(f"GITHUB_API_URL must be an http or https URL, not {api_url!r}")
        try:
            payload = json.loads(Path(path).read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"GITHUB_EVENT_PATH: cannot read the event from {path}: {error}") from None
        if not isinstance(payload, dict):
            raise UsageError(f"GITHUB_EVENT_PATH: {path} must hold the event as a JSON object")
        return cls(
            name,
            payload,
            repository,
            api_url,
            os.environ.get("GITHUB_SERVER_URL", Origin.server).rstrip("/"),
            Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve(),
            os.environ.get("GITHUB_RUN_ID", ""),
            os.environ.get("GITHUB_RUN_ATTEMPT", "1") != "1",
        )

    @property
    def url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    @property
    def run_url(self) -> str:
        return f"{self.url}/actions/runs/{self.run_id}" if self.run_id else f"{self.url}/actions"

    @property
    def origin(self) -> Origin:
        """Where the running copy of Gatekeeper came from."""
        # The runner does not set its own two variables in a composite action's steps, so ours passes them on.
        repository, ref = (
            os.environ.get(f"GATEKEEPER_ACTION_{part}") or os.environ.get(f"GITHUB_ACTION_{part}")
            for part in ("REPOSITORY", "REF")
        )
        return Origin(repository, ref, self.server_url) if repository and ref else Origin.installed()

    @property
    def trigger(self) -> Mapping[str, Any]:
        """On `workflow_run`, the run that started this one."""
        return self.payload.get("workflow_run") or {}

    @property
    def is_review(self) -> bool:
        return bool(self.trigger.get("event", self.name) == "pull_request_review")

    @property
    def code_is_unchanged(self) -> bool:
        """True for a review, an edit or a draft marked ready. A job that someone runs again checks everything."""
        return not self.rerun and (self.is_review or self.payload.get("action") in ("ready_for_review", "edited"))

    def find(self, name: str) -> Path:
        """The file or folder that an input names.

        The runner turns a host path into the container's only at the start of an input. So for a host path on a
        later line, look for its longest ending in the folders that the runner mounts.
        """
        path = self.workspace / name
        mounts = [Path(folder) for folder in (os.environ.get("RUNNER_TEMP"), self.workspace) if folder]
        if path.exists() or not os.path.isabs(name) or any(map(path.is_relative_to, mounts)):
            return path
        endings = (mount.joinpath(*path.parts[start:]) for start in range(2, len(path.parts)) for mount in mounts)
        return next(filter(Path.exists, endings), path)
