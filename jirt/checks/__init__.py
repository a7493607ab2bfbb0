"""Whether a model fits: each check turns a case into a plain table."""
