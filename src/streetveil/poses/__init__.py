"""Reading poses from their many sources, and checking them before use."""
