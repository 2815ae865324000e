"""Settings as typed values, and helpers for text. They know nothing of repositories or processes."""
