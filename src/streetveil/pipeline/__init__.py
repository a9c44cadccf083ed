"""Jobs: which files to do, their way through the stages, and the records that they leave."""
