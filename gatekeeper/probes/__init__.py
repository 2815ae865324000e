"""Probes: ordinary pytest tests that are run on both the base and the head, to show what a change does."""
