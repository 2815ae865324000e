"""Git, the change, and the trees on either side of it."""
