"""What follows from a model at given parameters."""
