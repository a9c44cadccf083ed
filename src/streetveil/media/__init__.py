"""Reading pictures and video, and writing them again from an allow-list."""
