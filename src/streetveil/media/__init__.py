"""Reading pictures and video, and rewriting them with only the metadata on an allow-list."""
