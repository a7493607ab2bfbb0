"""The file that holds a result: JSON and arrays, and nothing that runs."""
