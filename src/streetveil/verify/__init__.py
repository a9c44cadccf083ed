"""Checking a delivery against its originals."""
