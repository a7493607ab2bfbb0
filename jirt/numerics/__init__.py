"""Small linear algebra, link functions and the optimiser. Nothing here knows about items or subjects."""
