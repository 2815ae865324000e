"""Makes a web framework's test client answer a crash with status 500, as the real server would, and not raise it.

Most mutants of a view only crash the request. This way the test's own assertions get to judge the response.
"""

from __future__ import annotations

import sys
from typing import Any

_ALWAYS_FALSE = property(fget=lambda _: False, fset=lambda *_: None)  # whatever a constructor assigns to it


def start() -> None:
    if django := sys.modules.get("django.test.client"):
        django.Client.raise_request_exception = django.AsyncClient.raise_request_exception = _ALWAYS_FALSE
    if transport := getattr(sys.modules.get("starlette.testclient"), "_TestClientTransport", None):
        transport.raise_server_exceptions = _ALWAYS_FALSE
    if transport := getattr(sys.modules.get("httpx"), "ASGITransport", None):
        transport.raise_app_exceptions = _ALWAYS_FALSE
    if flask := sys.modules.get("flask"):
        handle = flask.Flask.handle_exception

        def answer(app: Any, *args: Any) -> Any:
            app.config["PROPAGATE_EXCEPTIONS"] = False
            return handle(app, *args)

        flask.Flask.handle_exception = answer
