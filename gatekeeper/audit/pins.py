"""Reads and writes pin.json, which records when a person last reviewed a verifier, and its sources then."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime

from gatekeeper.core.schema import build
from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo import globs
from gatekeeper.rungs.verifiers.settings import SourceCommand, is_url
from gatekeeper.rungs.verifiers.verifier import PIN, Verifier
from gatekeeper.testing.command import Command
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.trial.access import Access

VERSION = 1
MOST_BYTES = 50 * 2**20


@dataclass(frozen=True)
class Pin:
    version: int
    date: str
    sources: Mapping[str, str] = field(default_factory=dict)  # a file, a URL or "$ command", to its SHA-256

    @property
    def time(self) -> float:
        return datetime.combine(date.fromisoformat(self.date), datetime.min.time(), UTC).timestamp()


def read(verifier: Verifier) -> Pin | None:
    path = f"{verifier.folder}/{PIN}"
    if path not in verifier.tree:
        return None
    try:
        pin = build(Pin, json.loads(verifier.tree.text(path)))
        if pin.version != VERSION:
            raise ValueError(f"'version' is {pin.version}, and this Gatekeeper reads {VERSION}")
        if pin.time > time.time() + 2 * 86400:
            raise ValueError(f"'date' is in the future: {pin.date}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}; write it again with `gatekeeper verifier pin {verifier.name}`") from None
    return pin


def write(executor: Executor, verifier: Verifier) -> Pin:
    """Nothing is written unless every source can be read."""
    digests: dict[str, str] = {}
    for pattern in verifier.settings.source_files:
        if not (paths := files(verifier, pattern)):
            raise UsageError(f"{verifier.settings_path}: 'sources' has {pattern}, which matches no file; correct it")
        digests |= {path: file_digest(verifier, path) for path in paths}
    digests |= {key(source): fetch(executor, verifier, source) for source in elsewhere(verifier)}
    pin = Pin(VERSION, datetime.now(UTC).date().isoformat(), digests)
    place = executor.workspace.change.root / verifier.folder / PIN
    place.parent.mkdir(exist_ok=True)
    place.unlink(missing_ok=True)  # a link is replaced, not written through
    place.write_text(json.dumps(asdict(pin), indent=2, sort_keys=True) + "\n")
    return pin


def files(verifier: Verifier, pattern: str) -> list[str]:
    tree = verifier.tree
    found = (tree.resolve(path) for path in tree.entries if globs.matched(pattern, path))
    return sorted({path for path in found if path in tree})


def file_digest(verifier: Verifier, path: str) -> str:
    return _digest(verifier.tree.read(path) or b"")


def elsewhere(verifier: Verifier) -> list[str | SourceCommand]:
    """The sources that are not in the repository."""
    return [source for source in verifier.settings.sources if not isinstance(source, str) or is_url(source)]


def key(source: str | SourceCommand) -> str:
    return source if isinstance(source, str) else f"$ {source.command}"


def fetch(executor: Executor, verifier: Verifier, source: str | SourceCommand) -> str:
    """The digest of what a URL or a command gives now. Raises GateError if it cannot be read."""
    timeout = verifier.settings.timeout
    try:
        if isinstance(source, str):
            return _digest(_download(source, timeout))
        command = Command(["/bin/sh", "-c", source.command], timeout=timeout, most_output=MOST_BYTES)
        done = executor.run(Experiment(verifier.layout.code, None, Access.FULL, command=command, purpose="verifier"))
        if done.timed_out or done.flooded:
            raise OSError(f"no answer in {timeout:g} s" if done.timed_out else f"over {MOST_BYTES >> 20} MB")
        if done.code or not done.stdout.strip():
            raise OSError(f"exit {done.code}, {one_line(done.output) or 'no output'}")
        return _digest(done.stdout)
    except (OSError, ValueError) as error:
        cause = one_line(str(error))
        raise GateError(f"cannot read {key(source)}, a source of verifier '{verifier.name}': {cause}") from None


def _download(url: str, timeout: float) -> bytes:
    import requests

    deadline, data = time.monotonic() + timeout, bytearray()
    try:
        with requests.get(url, timeout=timeout, stream=True) as response:
            if response.status_code != 200:
                raise OSError(f"HTTP {response.status_code}")
            for chunk in response.iter_content(4096):
                data += chunk
                if len(data) > MOST_BYTES or time.monotonic() > deadline:
                    raise OSError(f"over {MOST_BYTES >> 20} MB or {timeout:g} s")
    except requests.Timeout:
        raise OSError(f"no answer in {timeout:g} s") from None
    except requests.ConnectionError:
        raise OSError("no connection") from None
    return bytes(data)


def _digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
