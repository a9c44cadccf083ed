"""Measuring misses: matching, slices, launch criteria, calibration and comparison."""
