"""Results in words, tables and plots: briefly for a terminal, and in full as one HTML file."""
