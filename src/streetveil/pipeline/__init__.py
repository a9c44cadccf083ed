"""Jobs: find the input files, run each through the stages, and publish and record the result."""
