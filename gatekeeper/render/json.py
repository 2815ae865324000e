"""Writes the report as JSON."""

from gatekeeper.report.storage import dumps as render

__all__ = ["render"]
