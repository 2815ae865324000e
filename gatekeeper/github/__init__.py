"""The only code that knows GitHub: its events, its runner and its API."""
