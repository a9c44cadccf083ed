"""Redaction: the fills that replace a region, and the check that nothing of it is left."""
