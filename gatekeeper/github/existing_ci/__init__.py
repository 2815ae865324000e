"""Reads the job that runs a project's tests, so that `gatekeeper init` can write the gate's job from it.

`choice.py` is the entry. `search.py` finds the job, `copying.py` takes what the tests need from it, and `placing.py`
fits that to the runner or to the container.
"""
