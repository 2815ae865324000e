"""Real projects from their source archives, each with a typical change: a few lines of source and two new tests."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HOME = Path(os.environ.get("BENCHMARK_DIR") or Path(tempfile.gettempdir(), "gatekeeper-benchmarks"))
UV = [sys.executable, "-m", "uv"]
GATE = [str(Path(sys.executable).with_name("gatekeeper")), "check", "--base", "main"]
TOOLS = ("pytest==9.2.0", "ruff==0.17.8", "mypy==2.5.0")
CACHES = ("__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".hypothesis")


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    needs: tuple[str, ...]
    package: str
    source: str
    function: str  # the one that the change edits
    edit: tuple[str, str]
    bug: tuple[str, str]  # on top of the edit
    tests: str
    new_tests: str

    @property
    def root(self) -> Path:
        return HOME / self.name

    def bin(self, environment: str = "env") -> Path:
        return HOME / f"{self.name}-{environment}" / "bin"

    def run(self, command: Sequence[str | Path], environment: str = "env") -> subprocess.CompletedProcess[str]:
        programs = self.bin(environment)
        env = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "VIRTUAL_ENV": str(programs.parent)}
        env["GATEKEEPER_CACHE_DIR"] = str(HOME / "cache")
        return subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True, check=False)

    def seconds(self, command: Sequence[str | Path], expect: int | None = 0, environment: str = "env") -> float:
        began = time.monotonic()
        done = self.run(command, environment)
        if expect is not None and done.returncode != expect:
            sys.exit(
                f"{self.name}: {command} exited with {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
            )
        return time.monotonic() - began

    def git(self, *args: str) -> None:
        self.seconds(["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid", *args])

    def install(self, environment: str = "env", *more: str) -> None:
        if not self.bin(environment).exists():
            subprocess.run([*UV, "venv", "-q", "-p", sys.executable, self.bin(environment).parent], check=True)
            wanted = ["-e", str(self.root), *TOOLS, *self.needs, *more]
            python = ["-p", str(self.bin(environment) / "python")]
            env = {**os.environ, "SETUPTOOLS_SCM_PRETEND_VERSION": self.version}
            subprocess.run([*UV, "pip", "install", "-q", "--compile-bytecode", *python, *wanted], check=True, env=env)

    def prepare(self) -> Project:
        """The release on main, and the change in the working tree."""
        if not (self.root / ".git").exists():
            self._unpack()
            self.git("init", "-q", "-b", "main")
            ignored = (*CACHES, "*.egg-info", ".testmondata*", ".coverage", "mutants")
            (self.root / ".git/info/exclude").write_text("\n".join(ignored) + "\n")
            self.git("add", "-A")
            self.git("commit", "-qm", "Release")
        self.install()
        self.git("reset", "-q", "--hard", "main")
        self.git("clean", "-qfd")
        self.swap(*self.edit)
        with (self.root / self.tests).open("a") as tests:
            tests.write(self.new_tests)
        return self

    def swap(self, old: str, new: str) -> None:
        text = (self.root / self.source).read_text()
        assert text.count(old) == 1, old
        (self.root / self.source).write_text(text.replace(old, new))

    def forget(self) -> None:
        """Make every tool start cold."""
        shutil.rmtree(HOME / "cache", ignore_errors=True)
        for name in CACHES:
            for folder in list(self.root.rglob(name)):
                shutil.rmtree(folder, ignore_errors=True)

    def _unpack(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            download = ["download", "-q", "--no-deps", "--no-binary", self.name, "-d", folder]
            pip = [*UV, "tool", "run", "-q", "-p", sys.executable, "pip"]
            subprocess.run([*pip, *download, f"{self.name}=={self.version}"], check=True, capture_output=True)
            with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(folder)
            HOME.mkdir(parents=True, exist_ok=True)
            shutil.copytree(next(path for path in Path(folder).iterdir() if path.is_dir()), self.root)


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The measures take turns, so that a change in the machine's load falls on all of them."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


TENACITY = Project(
    "tenacity",
    "9.2.1",
    ("tornado", "typeguard", "trio"),
    "tenacity",
    "tenacity/wait.py",
    "wait_incrementing",
    (
        "        result = self.start + (self.increment * (retry_state.attempt_number - 1))\n",
        "        steps = retry_state.attempt_number - 1\n        if steps < 0:\n"
        '            raise ValueError("attempts are counted from 1")\n'
        "        result = self.start + self.increment * steps\n",
    ),
    ("self.increment * steps", "self.increment + steps"),
    "tests/test_tenacity.py",
    """

def test_incrementing_refuses_attempt_zero() -> None:
    with pytest.raises(ValueError, match="counted from 1"):
        tenacity.wait_incrementing()(make_retry_state(0, 0))


def test_incrementing_adds_one_step_for_each_attempt() -> None:
    assert tenacity.wait_incrementing(5, 3)(make_retry_state(4, 0)) == 14
""",
)
HUMANIZE = Project(
    "humanize",
    "4.17.0",
    ("freezegun", "pytest-cov", "pytest-benchmark", "pytest-codspeed"),
    "src/humanize",
    "src/humanize/number.py",
    "apnumber",
    (
        "    if not 0 <= value < 10:\n",
        '    if -10 < value < -1:\n        return "minus " + _(_APNUMBER_WORDS[-value])\n    if not 0 <= value < 10:\n',
    ),
    ("not 0 <= value < 10", "not 0 <= value < 4"),
    "tests/test_number.py",
    """

def test_apnumber_spells_small_negatives() -> None:
    assert humanize.apnumber(-3) == "minus three"


def test_apnumber_leaves_large_negatives() -> None:
    assert humanize.apnumber(-10) == "-10"
""",
)
SQLITE_UTILS = Project(
    "sqlite-utils",
    "4.4",
    ("hypothesis", "cogapp", "types-python-dateutil", "types-tabulate"),
    "sqlite_utils",
    "sqlite_utils/utils.py",
    "hash_record",
    (
        "        to_hash = {key: record[key] for key in keys}\n",
        "        wanted = list(keys)\n        if not wanted:\n"
        '            raise ValueError("keys must not be empty")\n'
        "        to_hash = {key: record[key] for key in wanted}\n",
    ),
    ("for key in wanted}", "for key in wanted[:1]}"),
    "tests/test_utils.py",
    """

def test_hash_record_refuses_no_keys():
    with pytest.raises(ValueError):
        utils.hash_record({"a": 1}, keys=[])


def test_hash_record_takes_an_iterator_of_keys():
    assert utils.hash_record({"a": 1, "b": 2}, iter("a")) == utils.hash_record({"a": 1})
""",
)
PROJECTS = {project.name: project for project in (TENACITY, HUMANIZE, SQLITE_UTILS)}
