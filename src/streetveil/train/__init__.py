"""Training and export. Needs the extra `train`; nothing else in the package imports it."""
