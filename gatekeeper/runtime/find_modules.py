"""Print those of the named modules that this interpreter can find, or that Python has on any platform."""

import importlib.util
import sys


def exists(name: str) -> bool:
    """Whether a module can be found without running code. So a dotted name counts only in a namespace package."""
    namespace = importlib.util.find_spec(name.partition(".")[0])
    if "." not in name or namespace is None:
        return namespace is not None
    return namespace.origin is None and importlib.util.find_spec(name) is not None


del sys.path[0]
standard = getattr(sys, "stdlib_module_names", ())
print(*(name for name in sys.argv[1:] if name in standard or name in sys.modules or exists(name)))
