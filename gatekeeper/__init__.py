"""A merge gate for pull requests written by coding agents."""

TYPE_CHECKING = False  # every command imports this module, and typing is slow to import
if TYPE_CHECKING:
    from gatekeeper.api import Comparison, GateError, Result, UsageError, Verdict, check, compare, verify
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'gatekeeper' has no attribute {name!r}")
        from gatekeeper import api

        return getattr(api, name)


__all__ = ["Comparison", "GateError", "Result", "UsageError", "Verdict", "check", "compare", "verify"]
__version__ = "0.1.0"
