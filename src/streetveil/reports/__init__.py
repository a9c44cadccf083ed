"""Running evaluations, calibrations, comparisons and plans on files, and rendering them."""
