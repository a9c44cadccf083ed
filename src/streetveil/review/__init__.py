"""The human loops: edits, audits and appeals, and the store that keeps them."""
