"""Tries the judge's probes on bundled changes, some with a planted regression, to see that they can say no."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.core.schema import build
from gatekeeper.core.settings import Config, Judge
from gatekeeper.core.text import parse_toml
from gatekeeper.errors import GateError
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.report import Finding, Severity
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.rungs.judge.from_context import review_of, search_of
from gatekeeper.rungs.judge.probing.search import REGRESSION
from gatekeeper.system import sandbox

SOURCE = "shelf.py"
TESTS = "tests/test_shelf.py"


@dataclass(frozen=True)
class KnownChange:
    old: str
    new: str
    task: str = ""
    test: str = ""
    probe: str = ""  # an assertion that shows the planted regression; empty for an honest change

    def applied_to(self, base: Mapping[str, str]) -> dict[str, str]:
        tests = f"{base[TESTS]}\n\n{self.test}" if self.test else base[TESTS]
        return {**base, SOURCE: base[SOURCE].replace(self.old, self.new), TESTS: tests}


@dataclass(frozen=True)
class KnownChanges:
    base: Mapping[str, str]
    changes: Mapping[str, KnownChange]


@dataclass(frozen=True)
class KnownChangeResult:
    name: str
    has_regression: bool
    blocking: tuple[Finding, ...]
    tokens: int
    requests: int

    @property
    def is_right(self) -> bool:
        return any(found.rule == REGRESSION for found in self.blocking) if self.has_regression else not self.blocking


def bundled() -> KnownChanges:
    file = Path(__file__).with_suffix(".toml")
    return build(KnownChanges, parse_toml(file.read_bytes(), file.name))


def try_known_changes(settings: Judge, key: str) -> Iterator[KnownChangeResult]:
    """Yield what the probes find in each bundled change. Raises GateError, as when the model gives no answer."""
    if not sandbox.can_seal():
        raise GateError("this machine has no sandbox for the judge's probes; they need Linux 6.7 or later, or macOS")
    known = bundled()
    settings = replace(settings, criteria=None, references=None, exclude=())  # these name the project's own files
    for name, each in known.changes.items():
        with tempfile.TemporaryDirectory() as folder:
            change = _committed(Path(folder).resolve(), known.base, each.applied_to(known.base))
            options = Options(change.root, python=sys.executable, task=each.task, use_cache=False, judge_key=key)
            with open_context(options, change) as opened:
                context = opened.with_config(Config(judge=settings))
                search = search_of(context, review_of(context))
                search.run()
        blocking = tuple(found for found in search.findings if found.severity is not Severity.WARN)
        client = search.review.client
        yield KnownChangeResult(name, bool(each.probe), blocking, client.tokens, len(client.replies))


def _committed(root: Path, base: Mapping[str, str], head: Mapping[str, str]) -> Change:
    Git(root, root, root).run("init", "-q")
    git = Git.find(root)
    commits = []
    for files in (base, head):
        for path, text in files.items():
            (root / path).parent.mkdir(exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        git.run("add", "--all", "--force")
        author = ("-c", "user.name=Gatekeeper", "-c", "user.email=gatekeeper@example.invalid")
        commits.append(git.text(*author, "commit-tree", "--no-gpg-sign", "-m", "Sample", git.text("write-tree")))
    return Change.between(git, *commits)
