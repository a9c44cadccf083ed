"""JPEG, edited block by block, so that every other coefficient stays exactly as it was."""
