"""Reading and writing the text files that users exchange with us."""
