"""Sets up a Python process of a trial, as its environment variables say."""

import os

from . import paths


def _discard(kind: str, *fields: object) -> None:
    """Stands in for the recorder in a process that has no log. Importing `events` would double the time to start."""


def start() -> None:
    paths.redirect_imports()
    paths.run_other_sitecustomize()
    _start_hooks()


def join_trial() -> None:
    """Do the same in a fork of the warm process, which started with no trial's variables."""
    import builtins
    import io

    from . import stand_in

    stand_in.unwrap_all()  # the trial's own hooks wrap what they need
    vars(builtins)["open"] = io.open
    paths.redirect_folders()
    _start_hooks()


def _start_hooks() -> None:
    paths.add_roots(os.environ.get("GATEKEEPER_ROOTS", ""))
    record = _discard
    log_suffix = None
    if os.path.exists(os.environ.get("GATEKEEPER_PLAN", "")):
        from . import events, recorder

        recorder.start()
        if recorder.PLAN["templates"]:
            from . import templates

            templates.start()
        log_suffix = events.LOG_SUFFIX

        def record(kind: str, *fields: object) -> None:
            recorder.record(getattr(events, kind)(*fields))

    if os.environ.get("GATEKEEPER_WRITABLE"):
        from . import copy_on_write

        copy_on_write.start(record, log_suffix)
    if os.environ.get("GATEKEEPER_FIXED_PATHS"):
        from . import fixed_paths

        fixed_paths.start()
    if mode := os.environ.get("GATEKEEPER_CONNECTIONS"):
        from . import connections

        connections.start(record, must_refuse=mode == "refuse")
