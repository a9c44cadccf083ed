"""What goes with a delivery: the report to sign, its final regions, and the preview."""
