"""What the scripts that load the project have in common."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any, NoReturn

_COPY = os.environ["GATEKEEPER_COPY"] + os.sep


def is_in_project(file: str) -> bool:
    return file.startswith(_COPY)


def on_unset_variable(listener: Callable[[Any], None]) -> None:
    """From now on, call `listener` with the name of each environment variable that is looked up and is not set."""
    environment: Any = type(os.environ)
    get_variable = environment.__getitem__

    def watched_get(self: Any, name: Any) -> Any:
        try:
            return get_variable(self, name)
        except KeyError:
            listener(name)
            raise

    environment.__getitem__ = watched_get


def answer_and_exit(answer_file: str, answer: object) -> NoReturn:
    text = json.dumps(answer)
    with open(answer_file, "w") as file:
        file.write(text)
    os._exit(0)  # the project may have started threads, which an ordinary exit would wait for
