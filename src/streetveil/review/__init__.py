"""Reviewing a finished job: the queue, the editor, appeals and exports."""
