"""The primitive: what takes a region's place, and whether anything of the region is left."""
