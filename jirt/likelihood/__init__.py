"""The marginal likelihood: pure JAX functions of one block of subjects, and the loop over blocks."""
