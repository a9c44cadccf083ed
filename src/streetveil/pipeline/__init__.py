"""Jobs: find the input files, run each through the stages, and publish and record the result.

`still.py` and `clip.py` apply the hides and paint them. `outdated.py` rewrites published files.
"""
