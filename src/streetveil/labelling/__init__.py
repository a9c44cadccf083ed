"""Audits and labelling rounds: tiles, exchange with other tools, mining and splits."""
