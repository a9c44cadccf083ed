"""Measuring misses: matching, slices, the launch gate, calibration and comparison."""
