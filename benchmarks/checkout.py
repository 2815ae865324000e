"""A clone of a real checkout, in which the gate and `ruff; mypy; pytest` can be timed."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from gatekeeper.rungs.context import Context, Options, open_context

OUR_TOOLS = Path(sys.executable).parent
# So that a finding of ruff or mypy does not end the run before the slow rungs.
STATIC_ONLY_WARNS = '[severity]\n"lint/new" = "warn"\n"mypy/new" = "warn"\n'
_GENERATED = ("*_version.py", "*.mo")


class Timed(NamedTuple):
    seconds: float
    code: int
    output: str


class Checkout:
    def __init__(self, original: Path, python: Path, tests: str, scratch: Path) -> None:
        self.original, self.python, self.tests, self.scratch = original, python, shlex.split(tests), scratch
        self.root, self.cache = scratch / original.name, scratch / "cache"
        subprocess.run(["git", "-c", "advice.detachedHead=false", "clone", "-q", original, self.root], check=True)
        self.start_cold("HEAD")

    def start_cold(self, commit: str) -> None:
        """Check out `commit`, with no bytecode and no tool's cache."""
        subprocess.run(["git", "checkout", "-qf", commit], cwd=self.root, check=True)
        subprocess.run(["git", "clean", "-qfdx"], cwd=self.root, check=True)
        shutil.rmtree(self.cache, ignore_errors=True)
        listing = ["git", "ls-files", "-oi", "--exclude-standard", *_GENERATED]
        for name in subprocess.check_output(listing, cwd=self.original, text=True).split():
            if (self.root / name).parent.is_dir():
                shutil.copy(self.original / name, self.root / name)
        with self.context() as context:
            layout = context.layout
            is_named = context.type_checker.name == "mypy" and context.type_checker._targets(layout) is None
            self.packages = [] if is_named else list(layout.packages)
            self.imports = os.pathsep.join(str(self.root / root) for root in layout.roots)

    def context(self) -> AbstractContextManager[Context]:
        return open_context(Options(self.root, "HEAD", python=str(self.python), use_cache=False))

    def run(self, *command: object, timeout: float | None = None, **env: str) -> Timed:
        began, words = time.monotonic(), list(map(str, command))
        try:
            done = subprocess.run(
                words,
                cwd=self.root,
                env=os.environ | {"GATEKEEPER_CACHE_DIR": str(self.cache)} | env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
                timeout=timeout,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return Timed(time.monotonic() - began, 1, "")
        return Timed(time.monotonic() - began, done.returncode, done.stdout)

    def gate(self, settings: str, *flags: str) -> tuple[float, dict]:
        """Run the deterministic rungs. Returns the seconds, and each rung's part of the report."""
        (path := self.scratch / "settings.toml").write_text(settings)
        command = (OUR_TOOLS / "gatekeeper", "check", "--base", "HEAD", "--up-to", "proof", "--format", "json")
        done = self.run(*command, "--python", self.python, "--config", path, *flags)
        return done.seconds, {rung["name"]: rung for rung in json.loads(done.output)["rungs"]}

    def suite(self, *more: str, timeout: float | None = None, **env: str) -> Timed:
        done = self.run(self.python, *self.tests, *more, timeout=timeout, **{"PYTHONPATH": self.imports, **env})
        subprocess.run(["git", "clean", "-qfd"], cwd=self.root, check=True)  # what the tests left would be a change
        return done

    def baseline(self) -> float:
        def tool(name: str) -> Path:
            return next(path for path in (self.python.with_name(name), OUR_TOOLS / name) if path.exists())

        mypy = self.run(tool("mypy"), f"--python-executable={self.python}", *self.packages)
        return self.run(tool("ruff"), "check", "--no-fix").seconds + mypy.seconds + self.suite().seconds


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("checkout", type=Path)
    made.add_argument("python", type=Path, help="the interpreter of its environment")
    made.add_argument("--tests", default="-m pytest -q", help="the arguments with which that runs the suite")
    return made


@contextmanager
def cloned(args: argparse.Namespace) -> Iterator[Checkout]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        yield Checkout(args.checkout.resolve(), args.python.absolute(), args.tests, Path(scratch).resolve())
