"""The modules of the standard library that look at the process as they are imported, and how a fork corrects them.

Most large libraries import one of these, so refusing them would leave little to import ahead of time.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _correct_multiprocessing(module: Any) -> None:
    module.ORIGINAL_DIR = os.getcwd()
    sys.modules["__mp_main__"] = sys.modules["__main__"]


def _correct_wsgiref(module: Any) -> None:
    module.BaseHandler.os_environ = module.read_environ()


CORRECTIONS: dict[str, Callable[[Any], None]] = {
    "multiprocessing.process": _correct_multiprocessing,
    "wsgiref.handlers": _correct_wsgiref,
    "sysconfig": lambda _: None,  # it notes the home folder, to which a trial's own has links
}


def is_called_by_one() -> bool:
    """Whether one of these modules is on the stack, within the innermost import."""
    frame: Any = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in CORRECTIONS:
            return True
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back
    return False
