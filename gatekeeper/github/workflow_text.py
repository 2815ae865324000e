"""Writes parts of a workflow as YAML, the way that a person would, and so that actionlint and zizmor accept them."""

from __future__ import annotations

import re
from typing import Any

import yaml

PINS = {
    "actions/checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "actions/upload-artifact": "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1",
    "actions/download-artifact": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
    "actions/cache": "actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0",
    "actions/cache/restore": "actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0",
    "actions/setup-python": "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0",
}
UNPINNED = "zizmor: ignore[unpinned-"
_STEP_KEYS = ("id", "name", "if", "uses", "working-directory", "shell", "with", "env", "run")
_RESTORE_INPUTS = ("path", "key", "restore-keys")
_NOT_STRINGS = ("continue-on-error", "timeout-minutes")
_COMMENT = "<comment>"  # the YAML library writes none, so one travels at the end of its line's value


def reference(uses: str) -> str:
    """Return what follows `uses:`. `init` works offline, so it cannot pin a tag, and tells zizmor of that."""
    is_pinned = uses.startswith("./") or re.search(r"@(sha256:)?[0-9a-f]{40,64}$", uses)
    return uses if is_pinned else f"{uses} # {UNPINNED}uses]"


def of_table(written: dict[str, Any]) -> str:
    """Return keys of a job or a step, such as `services` or `env`. Empty for an empty table."""
    return _dumped(_with_notes_on_images(written)) if written else ""


def of_steps(steps: list[dict[str, Any]]) -> str:
    return _dumped(list(map(_step, steps))) if steps else ""


def _step(written: dict[str, Any]) -> dict[str, Any]:
    step = {key: written[key] for key in (*_STEP_KEYS, *written) if key in written}
    step |= {key: yaml.safe_load(step[key] or "false") for key in _NOT_STRINGS if "${{" not in step.get(key, "${{")}
    if "uses" in step:
        action = step["uses"].partition("@")[0]
        if action == "actions/cache":  # the job that runs a pull request's code reads caches, and fills none
            action = "actions/cache/restore"
            step["with"] = {key: each for key, each in step.get("with", {}).items() if key in _RESTORE_INPUTS}
        elif action == "actions/checkout":  # of another repository
            step["with"] = {**step.get("with", {}), "persist-credentials": False}
        step["uses"] = (PINS.get(action) or reference(step["uses"])).replace(" # ", _COMMENT)
    return step


def _with_notes_on_images(written: dict[str, Any]) -> dict[str, Any]:
    def noted(container: dict[str, Any]) -> dict[str, Any]:
        is_pinned = "@sha256:" in container["image"]
        return container if is_pinned else {**container, "image": f"{container['image']}{_COMMENT}{UNPINNED}images]"}

    written = dict(written)
    if "services" in written:
        written["services"] = {name: noted(service) for name, service in written["services"].items()}
    if "container" in written:
        written["container"] = noted(written["container"])
    return written


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)  # a list is indented below its key

    def ignore_aliases(self, _: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Write several lines as a block. The library refuses one that has a space at the end of a line."""
    lines = [line.rstrip() for line in text.strip("\n").split("\n")]
    if len(lines) == 1:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text.strip("\n"))
    return dumper.represent_scalar("tag:yaml.org,2002:str", "\n".join(lines) + "\n", style="|")


_Dumper.add_multi_representer(str, _represent_text)
_Dumper.add_representer(str, _represent_text)


def _dumped(value: object) -> str:
    text: str = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
    return re.sub(rf"""(?m){_COMMENT}(.*?)(['"]?)$""", r"\2 # \1", text)
