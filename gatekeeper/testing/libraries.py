"""Tells the warm process which libraries a run of pytest has imported, as soon as that run has collected its tests."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from gatekeeper.core.schema import SchemaError, build
from gatekeeper.runtime.site.gatekeeper_runtime.events import LIBRARIES_SUFFIX
from gatekeeper.system.cancellation import TICK
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.warm import Imported
from gatekeeper.trial.workspace import Workspace


@contextlib.contextmanager
def learning(workspace: Workspace, trial: Trial, log: Path, env: Mapping[str, str]) -> Iterator[None]:
    """For a block in which pytest runs on the base or the head, with this log and these variables."""
    has_ended = threading.Event()

    def wait_for_the_list() -> None:
        is_last_look = False
        while not is_last_look:
            is_last_look = has_ended.wait(TICK)
            with contextlib.suppress(ValueError, SchemaError):  # it is not there yet, or only in part
                imported = build(Imported, json.loads(trial.read(Path(f"{log}{LIBRARIES_SUFFIX}"))))
                workspace.warm.learn(imported, env, of_head=trial.tree is workspace.change.head)
                return

    thread = threading.Thread(target=wait_for_the_list, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
