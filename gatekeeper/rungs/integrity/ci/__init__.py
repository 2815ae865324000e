"""Finds the checks of CI that a change has weakened, and edits to the gate's own files."""
