"""Pure JAX pieces for other people's programs."""
