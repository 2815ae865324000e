"""The warm process: it imports libraries once, and forks for each experiment. It never runs the project's own code."""

SET_BY_PYTHON = "LC_CTYPE"  # a variable that Python adds as it starts, where the locale is ASCII
