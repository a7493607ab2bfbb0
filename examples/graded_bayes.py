"""A longitudinal graded model from simulation to NUTS. Figures go in the folder `results`."""

from pathlib import Path

import pandas as pd
from numpyro.distributions import LogNormal, Normal, TruncatedCauchy

import jirt

out = Path("results")
out.mkdir(exist_ok=True)

truth = {
    "baseline.mean": -0.3, "baseline.sd": 0.8, "slope.mean": 0.04, "slope.sd": 0.02,
    "a[score1]": 1.0, "b[score1,1|2]": 0.0, "b[score1,2|3]": 1.5, "b[score1,3|4]": 2.5,
    "a[score2]": 0.75, "b[score2,1|2]": -1.0, "b[score2,2|3]": 0.3, "b[score2,3|4]": 1.2,
}  # fmt: skip
visits = pd.DataFrame([(i, week) for i in range(1, 301) for week in (0, 4, 8, 12, 24)], columns=["id", "time"])
model = jirt.Model(jirt.Graded(), jirt.Linear(), scale="anchor")
data = jirt.simulate(model, truth, visits, seed=3)
print(data.counts().pivot(index="item", columns="category", values="count"), end="\n\n")

fit = jirt.fit(model, data)
print(fit)
table = fit.summary().assign(truth=pd.Series(truth)).query("note == ''")
table["covered"] = table["truth"].between(table["lower"], table["upper"])
print("\nIntervals against the truth")
print(table[["truth", "estimate", "lower", "upper", "covered"]].round(3), end="\n\n")
fit.icc(truth=truth).plot().savefig(out / "graded_categories.png")
fit.icc(kind="cumulative", truth=truth).plot().savefig(out / "graded_cumulative.png")

# With 50 subjects the data say little about some parameters, and priors matter.
priors = {
    "baseline.mean": Normal(0, 2),
    "slope.mean": Normal(0, 2),
    "baseline.sd": TruncatedCauchy(0, 1, low=0.05),
    "slope.sd": TruncatedCauchy(0, 1, low=0.001),
    "a": LogNormal(0, 2),
    "first_cut": Normal(0, 2),
    "log_gap": Normal(0, 1),
}
with_priors, few = jirt.Model(jirt.Graded(), jirt.Linear(), scale="anchor", priors=priors), data.subset(range(1, 51))
print(jirt.fit(with_priors, few), end="\n\n")

posterior = jirt.sample(with_priors, few)
print(posterior)
print("\nThe mean change over 24 weeks, in SDs of the baseline")
print(posterior.derive(lambda p: 24 * p["slope.mean"] / p["baseline.sd"]).round(2))
posterior.plot_trace(["baseline.*", "slope.*"]).savefig(out / "graded_trace.png")
posterior.plot_pair(["baseline.sd", "slope.sd", "a[score2]"]).savefig(out / "graded_pairs.png")
posterior.icc(truth=truth).plot().savefig(out / "graded_posterior_categories.png")
print(f"\nFigures are in {out.resolve()}")
