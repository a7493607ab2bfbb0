"""The Bayesian models that `peers/stan.py` samples, as jirt writes them."""

from numpyro.distributions import LogNormal, Normal, TruncatedCauchy

import jirt


def tutorial():
    priors = {
        "baseline.mean": Normal(0, 2),
        "slope.mean": Normal(0, 2),
        "baseline.sd": TruncatedCauchy(0, 1, low=0.05),
        "slope.sd": TruncatedCauchy(0, 1, low=0.001),
        "a": LogNormal(0, 2),
        "first_cut": Normal(0, 2),
        "log_gap": Normal(0, 1),
    }
    return jirt.Model(jirt.Graded(), jirt.Linear(), scale="anchor", priors=priors)


def two_pl(sd=1000**0.5, form="intercept"):
    cut = "b" if form == "difficulty" else "intercept"
    return jirt.Model(jirt.Graded(form=form), priors={"a": Normal(0, sd), cut: Normal(0, sd)})
