"""Verifiers: the deterministic checks that a project writes for its own results."""

# Where a project keeps its stand-alone check scripts.
SCRIPT_FOLDERS = frozenset({"scripts", "script", "tools", "tooling", "ci", ".ci", ".github", "bin", "hack", "devtools"})
