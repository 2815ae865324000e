"""Finds the repository that Gatekeeper was installed from, for links to its manual and for workflows."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from gatekeeper import __version__


@dataclass(frozen=True)
class Origin:
    repository: str = "OWNER/gatekeeper"
    ref: str = f"v{__version__}"
    server: str = "https://github.com"

    @classmethod
    def installed(cls) -> Origin:
        """The repository and commit that this copy was installed from; a placeholder if it was not a git URL."""
        from importlib import metadata

        try:
            origin = json.loads(metadata.distribution("gatekeeper-ladder").read_text("direct_url.json") or "{}")
        except (metadata.PackageNotFoundError, ValueError):
            return cls()
        found = re.fullmatch(r"\w+://(?:[^/]*@)?([^/]+)/([^/]+/[^/]+?)(?:\.git)?/?", origin.get("url", ""))
        if found and "vcs_info" in origin:
            return cls(found[2], origin["vcs_info"]["commit_id"], f"https://{found[1]}")
        return cls()

    @property
    def action(self) -> str:
        return f"{self.repository}@{self.ref}"

    def rule(self, name: str) -> str:
        anchor = re.sub(r"[^\w-]", "", name.lower())
        return f"{self.server}/{self.repository}/blob/{self.ref}/docs/rules.md#{anchor}"
