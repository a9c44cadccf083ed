"""From pixels to candidates: views, the network, and the merging of its boxes."""
