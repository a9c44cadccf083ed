"""Reading and writing files: local and remote storage, locks, COCO, CSV, JSON and TOML."""
