"""The rung named `tests`: turns the main run of the suite into findings."""
