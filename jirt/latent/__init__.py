"""The course of the latent trait."""
