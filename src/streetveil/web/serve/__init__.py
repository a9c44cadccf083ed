"""The listener of `streetveil serve`: the blur API."""
