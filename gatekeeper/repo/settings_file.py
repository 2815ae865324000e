"""Reads and validates Gatekeeper's settings files."""

from __future__ import annotations

import re
from collections.abc import Callable

from gatekeeper import rules
from gatekeeper.core.schema import SchemaError, build, suggest
from gatekeeper.core.settings import Config, Judge
from gatekeeper.core.text import parse_toml
from gatekeeper.errors import UsageError

OWN_FILE = "gatekeeper.toml"
SHARED_FILE = "pyproject.toml"


def load(read: Callable[[str], bytes | None]) -> Config:
    """The settings of the tree whose files `read` gives: gatekeeper.toml, else pyproject.toml, else defaults."""
    if (own := read(OWN_FILE)) is not None:
        return parse(own, OWN_FILE)
    shared = read(SHARED_FILE)
    # A broken pyproject.toml that says nothing of Gatekeeper is for ruff and pytest to report.
    return parse(shared, SHARED_FILE) if shared and b"gatekeeper" in shared else Config()


def parse(data: bytes, name: str) -> Config:
    table: object = (document := parse_toml(data, name))
    key = ""
    tools = document.get("tool")
    if name.endswith(SHARED_FILE) or (isinstance(tools, dict) and list(document) == ["tool"]):
        table, key = tools.get("gatekeeper", {}) if isinstance(tools, dict) else {}, "tool.gatekeeper"
    try:
        config = build(Config, table, key)
        _check(config)
    except SchemaError as error:
        raise UsageError(f"{name}: {error}") from None
    return config


def _check(config: Config) -> None:
    for rule in config.severity:
        if rule not in rules.catalog():
            raise SchemaError(f"unknown rule '{rule}' under 'severity'; {suggest(rule, rules.catalog())}")
    folder = config.verifiers.folder
    if folder.startswith("/") or {"..", ".", ""} & set(folder.rstrip("/").split("/")):
        raise SchemaError(f"'verifiers.folder' must be a folder inside the project, as in \"checks\", not {folder!r}")
    if not 0 <= config.proof.min_changed_coverage <= 100:
        raise SchemaError("'proof.min_changed_coverage' must be a percentage from 0 to 100")
    _check_judge(config.judge)
    if config.proof.source_mutants < 0:
        raise SchemaError("'proof.source_mutants' must be 0 or more")


def _check_judge(judge: Judge) -> None:
    if judge.enabled and (judge.provider or judge.model or judge.url):
        if not judge.provider:
            raise SchemaError('\'judge.provider\' is missing; set it to "anthropic" or "openai"')
        if not (judge.model or "").strip():
            raise SchemaError("'judge.model' is missing; set it to the name of a model")
    if judge.url is not None and not re.fullmatch(r"https?://[^\s/@?#]+(/\S*)?", judge.url):
        raise SchemaError("'judge.url' must look like \"https://host/v1\", with no user name or password in it")
    if judge.request_characters < 2000:
        raise SchemaError("'judge.request_characters' must be 2000 or more")
