"""Verifiers: the deterministic checks that a project writes for its own results.

Start at `review.py`, which the rung calls. `service.py` holds what is shared: the verifiers of both sides
(`sides.py`), the `Runner` that gets their answers, and the `Prover` that tries their cases. A function that is given
neither of the last two runs no verifier.
"""

# Where a project keeps its stand-alone check scripts.
SCRIPT_FOLDERS = frozenset({"scripts", "script", "tools", "tooling", "ci", ".ci", ".github", "bin", "hack", "devtools"})
