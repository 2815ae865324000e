"""Sets Alembic up to run a project's revisions on a connection of ours."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from alembic.config import Config
from alembic.operations import Operations
from alembic.runtime.environment import EnvironmentContext
from alembic.runtime.migration import MigrationContext

from . import scripts


def enter_project(request: dict[str, str]) -> Any:
    """Go to the folder that Alembic is run from, and return its settings."""
    ini = os.path.abspath(request["ini"]) if request["ini"] else None
    folder = os.path.abspath(request["folder"])
    os.chdir(request["directory"])
    sys.path.insert(0, os.getcwd())
    reads_pyproject = os.path.exists("pyproject.toml") and hasattr(Config, "toml_alembic_config")
    config = Config(ini, toml_file="pyproject.toml") if reads_pyproject else Config(ini)
    config.set_main_option("script_location", folder)
    return config


@contextlib.contextmanager
def migrating(config: Any, script: Any, connection: Any, options: dict[str, Any]) -> Iterator[Any]:
    """Make `alembic.op` and `alembic.context` use the connection, and yield Alembic's context."""
    context = MigrationContext.configure(connection, opts=options)
    with EnvironmentContext(config, script) as environment, Operations.context(context):
        environment._migration_context = context
        yield context


def pose_as(dialect: Any, answer: Callable[[str], str]) -> None:
    """When one of the project's files asks which kind of database this is, say `answer(file)`."""

    def name(_: object) -> str:
        caller: Any = sys._getframe(1)
        while caller.f_code.co_name == "name":  # `engine.name` passes the question on
            caller = caller.f_back
        file = caller.f_code.co_filename
        return answer(file) if scripts.is_in_project(file) else "sqlite"

    type(dialect).name = property(name)
