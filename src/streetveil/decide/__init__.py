"""From candidates, poses and edits to regions. Nothing here reads a file or a pixel."""
