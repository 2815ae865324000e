"""Starts a project's commands as far as their help, and checks that Click's commands can call their functions."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

HELP, CLICK = " --help", " --click"  # how the two kinds of target end


def try_target(target: str) -> None:
    """Raise what a user would meet. The target is "module:function --help", ":script.py --help" or "module --click"."""
    module, _, name = target.rpartition(" ")[0].partition(":")
    if target.endswith(CLICK):
        _check_click_commands(importlib.import_module(module))
        return
    _format_the_help_of_subcommands_too()
    sys.argv[:] = [name or module, "--help"]
    try:
        _start(module, name)
    except SystemExit as end:
        if end.code:
            raise
        _format_the_help_of_click_commands(end)


def _start(module: str, name: str) -> None:
    import runpy

    if not module:
        sys.path.insert(0, os.path.dirname(os.path.abspath(name)))
        runpy.run_path(os.path.abspath(name), run_name="__main__")
    elif name == "__main__":
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    else:
        command: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if hasattr(command, "create_parser"):  # a Django management command
            command().create_parser("manage.py", module.rpartition(".")[2]).print_help()
        else:
            command()


def _format_the_help_of_subcommands_too() -> None:
    import argparse

    def format_all(parser: Any, *_: object) -> None:
        parser.format_help()
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for name, inner in action.choices.items():
                    with _naming_the_subcommand(name):
                        format_all(inner)

    argparse.ArgumentParser.print_help = format_all  # type: ignore[method-assign, assignment]


def _format_the_help_of_click_commands(end: SystemExit) -> None:
    """Do the same for the subcommands of the Click or Typer command that has just printed its help and exited."""
    import traceback

    def format_all(command: Any, parent: Any) -> None:
        for name, inner in getattr(command, "commands", {}).items():
            with _naming_the_subcommand(name):
                context = inner.context_class(inner, parent, info_name=name, **inner.context_settings)
                inner.get_help(context)
                format_all(inner, context)

    frames = (frame for frame, _ in traceback.walk_tb(end.__traceback__))
    if top := next((frame.f_locals["self"] for frame in frames if _is_a_command(frame.f_locals.get("self"))), None):
        format_all(top, top.context_class(top, **top.context_settings))


def _is_a_command(thing: object) -> bool:
    return hasattr(type(thing), "context_class") and hasattr(type(thing), "get_help")


@contextlib.contextmanager
def _naming_the_subcommand(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.args = (f"{error} (in the help of its subcommand `{name}`)",)
        raise


def _check_click_commands(module: Any) -> None:
    click = sys.modules.get("click")
    commands = [value for value in vars(module).values() if click and isinstance(value, click.Command)]
    for command in commands:  # the list grows while it is read
        commands += [inner for inner in getattr(command, "commands", {}).values() if inner not in commands]
        if type(command).invoke.__module__.startswith("click."):  # a subclass may pass other arguments
            _check_arguments(command)


def _check_arguments(command: Any) -> None:
    """Raise the TypeError that Click's call of the command's function would."""
    import inspect

    function, positional = command.callback, 0
    while hasattr(function, "__wrapped__"):
        if not getattr(function, "__globals__", {}).get("__name__", "").startswith("click."):
            return  # another decorator may add or take arguments
        function, positional = function.__wrapped__, positional + 1  # each of Click's passes one object
    if not inspect.isfunction(function):
        return
    names = dict.fromkeys(parameter.name for parameter in command.params if parameter.expose_value)
    try:
        inspect.signature(function).bind(*[None] * positional, **names)
    except TypeError as error:
        why = f"the options of the command `{command.name}` do not fit {function.__name__}(): {error}"
        at_the_function = "\n" * (function.__code__.co_firstlineno - 1) + "raise error"
        exec(compile(at_the_function, function.__code__.co_filename, "exec"), {"error": OptionsDoNotFit(why)})


class OptionsDoNotFit(TypeError):
    """It is raised from the function's own line, so that the report points there."""
