"""Item families: the probability of an answer at a given trait."""
