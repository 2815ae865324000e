"""Writes a report as JSON, and reads one back."""

from __future__ import annotations

import json
from dataclasses import asdict

from gatekeeper.core.schema import SchemaError, build
from gatekeeper.report import SCHEMA, Report


def dumps(report: Report) -> str:
    return json.dumps({"schema": SCHEMA, "verdict": report.verdict, **asdict(report)}, indent=2)


def loads(text: str | bytes) -> Report:
    """Raises SchemaError. The stored verdict is ignored: it follows from the rungs."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SchemaError(f"not valid JSON: {error}") from None
    if not isinstance(data, dict) or data.get("schema") != SCHEMA:
        raise SchemaError(f"not a Gatekeeper report of schema {SCHEMA}")
    return build(Report, data, strict=False)
