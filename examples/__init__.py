"""Worked examples. Run one from the repository's root, with `python -m examples.NAME`."""
