"""The gate inside a coding agent's loop."""
