"""Draws from the posterior by NUTS, and from the prior."""
