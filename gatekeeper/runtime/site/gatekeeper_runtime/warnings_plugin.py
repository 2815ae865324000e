"""The pytest plugin that logs each warning which points into the project's source."""

from __future__ import annotations

import re
import sys
import threading
from typing import Any

from . import events, recorder
from .recorder import ROOT, TEST_CODE
from .results_plugin import test_id

# A warning about a coroutine or a thread names its real place in a traceback, and is itself raised somewhere else.
_FRAME = re.compile(r'File "(.+?)", line (\d+)')
_LONGEST_MESSAGE = 300


class Warnings:
    def __init__(self) -> None:
        self._logged: set[events.Warned] = set()
        sys.set_coroutine_origin_tracking_depth(1)
        _track_origins_in_new_threads()

    def pytest_warning_recorded(self, warning_message: Any, nodeid: str) -> None:
        text = str(warning_message.message)
        frames = _FRAME.findall(text)
        places = frames or [(str(warning_message.filename), warning_message.lineno)]
        own = [(file[len(ROOT) :], int(line)) for file, line in places if file.startswith(ROOT)]
        if not own or own[-1][0] in TEST_CODE:
            return
        lines = text.strip().splitlines() or [""]
        error = next((line for line in lines if re.match(r"[\w.]+(Error|Exception)\b", line)), "") if frames else ""
        message = f"{lines[0]} {error}".strip()[:_LONGEST_MESSAGE]
        event = events.Warned(*own[-1], warning_message.category.__name__, message, bool(frames))
        if event not in self._logged:
            self._logged.add(event)
            recorder.write(event, nodeid and test_id(nodeid))


def _track_origins_in_new_threads() -> None:
    """The setting is one of each thread, and a test client runs the application in a thread of its own."""
    thread: Any = threading.Thread
    begin = thread._bootstrap_inner

    def begin_tracking(self: Any) -> None:
        sys.set_coroutine_origin_tracking_depth(1)
        begin(self)

    thread._bootstrap_inner = begin_tracking
