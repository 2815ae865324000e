"""The warm process: it imports libraries once, and forks for each experiment. It never runs the project's own code."""
