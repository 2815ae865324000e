"""Finds new source that makes the tests pass without being right. `report.findings` is the way in.

Reading the code gives suspects. A suspect only warns, until an experiment confirms it.
"""
