"""Verifiers: the deterministic checks that a project writes for its own results.

Start at `review.py`, which the rung calls. `shared.py` holds the verifiers of the base and the head (`Sides`), the
`Runner` that gets their answers, and the `Prover` that tries their cases. A function that is given neither a `Runner`
nor a `Prover` runs no verifier.

A verifier is repository-wide (`whole_tree`) if it judges the project as a whole. Any other is handed one result at a
time: a file or a folder. The real results are those that its `targets` match, as opposed to its cases.
"""

# Where a project keeps its stand-alone check scripts.
SCRIPT_FOLDERS = frozenset({"scripts", "script", "tools", "tooling", "ci", ".ci", ".github", "bin", "hack", "devtools"})
