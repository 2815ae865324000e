"""Makes a drafted verifier's files from a model's answers. Its cases are patches, which no linter or test picks up."""

from __future__ import annotations

import difflib
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.drafting.requests import Cases, Check, WrittenCase
from gatekeeper.repo.layout import Layout
from gatekeeper.rungs.verifiers import settings
from gatekeeper.rungs.verifiers.verifier import REFERENCE

_MOST_CASES = 12  # of each kind
_PLAIN_PATH = re.compile(r"(?!/|\.git/|\.\./)[\w.@+/-]+")


@dataclass(frozen=True)
class Rule:
    name: str
    folder: str
    sentence: str
    sentence_file: str | None


def of_check(rule: Rule, check: Check, new_only: bool) -> dict[str, str]:
    """Return all but the cases, by their paths in the folder."""
    command = f"python {shlex.quote(f'{rule.folder}/verify.py')}" if check.script.strip() else check.command
    keys = {"command": command, "new_only": new_only, "sentence": rule.sentence, "sentence_file": rule.sentence_file}
    toml = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value)
    script = {"verify.py": check.script.strip() + "\n"} if check.script.strip() else {}
    return {REFERENCE: rule.sentence + "\n", settings.FILE: toml, **script}


def of_cases(cases: Cases, layout: Layout) -> dict[str, str]:
    """Return a patch for each case. One that does not fit the project is left out."""
    files = {}
    for kind, written in (("bad", cases.bad), ("good", cases.good)):
        for number, case in enumerate(written[:_MOST_CASES], 1):
            name = "-".join(re.findall(r"[a-z0-9]+", case.name.lower()))[:60] or "case"
            name += f"-{number}" if f"{kind}/{name}.patch" in files else ""
            if patch := _patch(case, layout):
                files[f"{kind}/{name}.patch"] = patch
    return files


def _patch(case: WrittenCase, layout: Layout) -> str:
    tree = layout.tree
    texts: dict[str, str] = {}
    for edit in case.edits:
        path = posixpath.normpath(edit.path)
        text = texts.get(path, tree.text(path))
        if not _PLAIN_PATH.fullmatch(path) or layout.is_verifier(path) or tree.under(path) or edit.old not in text:
            return ""
        texts[path] = text.replace(edit.old, edit.new, 1) if edit.old else "".join([*_lines(text), edit.new])
    return "".join(
        line for path, text in texts.items() for line in _diff(path, tree.text(path) if path in tree else None, text)
    )


def _diff(path: str, old: str | None, new: str) -> Iterator[str]:
    # Little context, so that the patch outlives edits nearby.
    return difflib.unified_diff(
        _lines(old or ""), _lines(new) or ["\n"], "/dev/null" if old is None else f"a/{path}", f"b/{path}", n=1
    )


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
