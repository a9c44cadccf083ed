"""The listener of `streetveil appeals`: the page for the public."""
