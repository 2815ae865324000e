"""Turns a project's written rules into proven verifiers, with a model's help.

`drafting.py` runs `gatekeeper verifier draft`, and `sorting.py` runs `gatekeeper verifier suggest`.
"""
