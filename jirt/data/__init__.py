"""From users' tables to arrays."""
