"""Sets up a Python process of a trial, as its environment variables say."""

import os

from . import paths


def _discard(event: tuple[object, ...]) -> None:
    """Stands in for the recorder in a process that has no log."""


def start() -> None:
    paths.redirect_imports()
    paths.run_other_sitecustomize()
    paths.add_roots(os.environ.get("GATEKEEPER_ROOTS", ""))
    record = _discard
    if os.path.exists(os.environ.get("GATEKEEPER_PLAN", "")):
        from . import recorder

        recorder.start()
        record = recorder.record
    if os.environ.get("GATEKEEPER_WRITABLE"):
        from . import copy_on_write

        copy_on_write.start(record)
