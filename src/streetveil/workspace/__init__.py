"""The private work folder. No other package reads or writes it."""
