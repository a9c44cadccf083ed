"""The `streetveil` command: one thin module for each subcommand."""
