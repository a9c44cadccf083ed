"""Making training data: splitting it without leaks, and choosing and pricing what to label."""
