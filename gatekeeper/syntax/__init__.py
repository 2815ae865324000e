"""Reading Python: sources, the tests in them, and ways to break them."""
