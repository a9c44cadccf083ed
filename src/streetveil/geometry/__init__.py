"""Boxes, spheres, cameras and poses. docs/frames.md defines every frame of reference."""
