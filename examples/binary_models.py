"""A tour of the models for right/wrong answers, on the LSAT. Figures go in the folder `results`."""

from pathlib import Path

import arviz
import numpy as np
import pandas as pd
from numpyro.distributions import Beta, LogNormal, Normal

import jirt

out = Path("results")
out.mkdir(exist_ok=True)
answers = jirt.datasets.lsat7()
data = jirt.read(answers)

models = {
    "1PL": jirt.Model(jirt.Rasch(), fixed={"baseline.sd": 1}),
    "Rasch": jirt.Model(jirt.Rasch()),
    "2PL": jirt.Model(jirt.Graded()),
    "2PL, probit": jirt.Model(jirt.Graded(link="probit")),
    "3PL": jirt.Model(jirt.ThreePL()),
}
fits = {name: jirt.fit(model, data) for name, model in models.items()}
print(pd.DataFrame({name: {"loglik": fit.loglik, "AIC": fit.aic} for name, fit in fits.items()}).T.round(2))
print("\nThe 2PL, reported with intercepts")
print(fits["2PL"].summary(form="intercept").query("note == ''").drop(columns="note").round(3), end="\n\n")

# Five items say little about guessing and slipping, so those need priors.
print(jirt.fit(jirt.Model(jirt.FourPL(), priors="weak"), data), end="\n\n")

priors = {"a": LogNormal(0, 0.5), "b": Normal(0, 2)}
posteriors = {
    "2PL": jirt.sample(jirt.Model(jirt.Graded(), priors=priors), data),
    "3PL": jirt.sample(jirt.Model(jirt.ThreePL(), priors={**priors, "c": Beta(5, 17)}), data),
}
posterior = posteriors["3PL"]
print(posterior)
print("\nLeave-one-subject-out comparison")
print(arviz.compare({name: one.to_arviz() for name, one in posteriors.items()}).iloc[:, :5])

print("\nSubjects with every answer right")
prior = jirt.sample_prior(posterior.model, data)
for name, studies in [("prior", prior.simulate(200)), ("posterior", posterior.simulate(200))]:
    low, high = np.quantile([study.to_frame().all(axis=1).sum() for study in studies], [0.025, 0.975])
    print(f"  {name} predictive: {low:.0f} to {high:.0f}")
print(f"  observed: {answers.all(axis=1).sum()}")

posterior.plot_density("c").savefig(out / "binary_guessing.png")
posterior.icc().plot().savefig(out / "binary_items.png")
posterior.tcc().plot().savefig(out / "binary_test.png")
for kind in ("item", "test", "sem"):
    posterior.information(kind=kind).plot().savefig(out / f"binary_information_{kind}.png")
print(f"\nFigures are in {out.resolve()}")
