"""Text, HTML and files for people to read."""
