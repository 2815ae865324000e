"""Output formats: pure functions of a Report. Each is a module here with `render(report) -> str`."""

from importlib import import_module

from gatekeeper.report import Report

FORMATS = ("text", "json", "markdown", "sarif")


def render(report: Report, name: str) -> str:
    text: str = import_module(f"{__name__}.{name}").render(report)
    return text
