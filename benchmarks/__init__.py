"""The commands behind the docs' figures. From the repository's root: python -m benchmarks.NAME."""
