"""Loads the modules that make a project's applications."""

from __future__ import annotations

import importlib
import inspect
import sys
from typing import Any

_FACTORIES = ("create_app", "make_app")


def is_a(thing: object, module: str, kind: str) -> bool:
    """Whether it is an instance of that class. No library is imported to find out."""
    return module in sys.modules and issubclass(type(thing), getattr(sys.modules[module], kind, ()))


def things_in(module_name: str) -> list[Any]:
    """Return a module's values, and the application that its factory makes, if that needs no argument."""
    namespace = vars(importlib.import_module(module_name))
    factories = [namespace[name] for name in _FACTORIES if inspect.isfunction(namespace.get(name))]
    parameters = {factory: inspect.signature(factory).parameters.values() for factory in factories}
    made = [factory() for factory in factories if all(each.default is not each.empty for each in parameters[factory])]
    return [*namespace.values(), *made]
