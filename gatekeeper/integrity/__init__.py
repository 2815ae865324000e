"""The experiments behind the integrity rung."""
