"""Parses the action's inputs into typed values."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE
from gatekeeper.errors import UsageError
from gatekeeper.report import Shard

# The inputs other than the token and the judge's key, which a plain step can also give as an option.
OPTIONS = {
    "install": "auto, none, or a shell command that installs the project.",
    "python-version": "The Python that the project is installed for.",
    "python": "The interpreter that earlier steps installed the project into.",
    "install-env": "Names of variables that only the install gets.",
    "system-packages": "Debian packages to install first.",
    "disposable": "Services whose data experiments may destroy: HOST:PORT or a socket's path, separated by commas.",
    "working-directory": "The project's folder.",
    "fail-on-hold": "false: a hold leaves the job green, and only the status pending.",
    "shard": "I/N: run one part of the test suite, and only save the report.",
    "publish": "false: only save the report, for another job to publish.",
    "reports": "Saved reports, or folders of them, to publish in place of a check.",
    "cache": "A folder that the workflow keeps between runs. Only a push writes to it.",
    "triage": "true: settle only what needs none of the change's code, and otherwise set the output needs-check.",
}
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Inputs:
    token: str = field(repr=False)
    judge_api_key: str = field(repr=False)
    install: str
    python_version: str
    python: str
    install_env: Mapping[str, str] = field(repr=False)
    system_packages: tuple[str, ...]
    disposable: str | None
    working_directory: str
    fail_on_hold: bool
    shard: Shard | None
    publish: bool
    reports: tuple[str, ...]
    cache: str
    triage: bool

    @classmethod
    def take(cls, options: Mapping[str, str | None]) -> Inputs:
        """Read the inputs, and take every secret out of our environment, so that no child inherits one."""

        def text(name: str) -> str:
            variable = f"INPUT_{name.upper()}"  # a shell drops a name with a hyphen, so an underscore works too
            given = options.get(name) or os.environ.get(variable) or os.environ.get(variable.replace("-", "_"), "")
            return given.strip()

        def switch(name: str, default: bool = True) -> bool:
            if text(name).lower() not in ("", "true", "false"):
                raise UsageError(f"input '{name}' must be true or false, not {text(name)!r:.40}")
            return text(name).lower() == "true" if text(name) else default

        def words(name: str, pattern: str, wanted: str) -> tuple[str, ...]:
            found = tuple(text(name).replace(",", " ").split())
            if not all(re.fullmatch(pattern, word) for word in found):
                raise UsageError(f"input '{name}' must list {wanted}, and nothing else")
            return found

        names = words("install-env", r"[A-Za-z_]\w*", "the names of variables, whose values go under `env:`")
        shard = Shard.parse(text("shard"))
        inputs = cls(
            token=text("token") or os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", ""),
            judge_api_key=text("judge-api-key") or os.environ.get(JUDGE_KEY_VARIABLE, ""),
            install=text("install") or "auto",
            python_version=text("python-version"),
            python=text("python"),
            install_env={name: os.environ[name] for name in names if name in os.environ},
            system_packages=words("system-packages", r"[a-z0-9][\w.+:=~-]+", "the names of Debian packages"),
            disposable=text("disposable") or None,
            working_directory=text("working-directory") or ".",
            fail_on_hold=switch("fail-on-hold"),
            shard=shard,
            publish=switch("publish") and shard is None,
            reports=tuple(line.strip() for line in text("reports").splitlines() if line.strip()),
            cache=text("cache"),
            triage=switch("triage", default=False),
        )
        if inputs.reports and not inputs.publish:
            raise UsageError("input 'reports' is for the job that publishes; leave out 'shard' and 'publish' there")
        if inputs.triage and (inputs.reports or not inputs.publish):
            raise UsageError("input 'triage' is for a job of its own; leave out 'reports', 'shard' and 'publish' there")
        inputs._scrub()
        return inputs

    @property
    def may_run_the_change(self) -> bool:
        return not (self.reports or self.triage)

    def _scrub(self) -> None:
        secrets = [secret for secret in (self.token, self.judge_api_key) if len(secret) >= _SHORTEST_SECRET]
        for name, value in list(os.environ.items()):
            named = name.startswith(("INPUT_", "ACTIONS_")) or name in (*_TOKENS, JUDGE_KEY_VARIABLE, *self.install_env)
            if named or any(secret in value for secret in secrets):
                del os.environ[name]
