"""The judge's probes: a model guesses where a change breaks, and a run on the base and the head checks the guess."""
