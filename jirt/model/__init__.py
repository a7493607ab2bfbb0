"""Joins items, trajectory and data: coding, identification and the parameter space."""
