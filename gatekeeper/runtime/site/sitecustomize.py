"""Starts every Python process of a trial. Being first on PYTHONPATH, it also keeps the checkout's own from running."""

from gatekeeper_runtime import startup  # type: ignore[import-not-found]

startup.start()
