"""Simulation-based calibration: where the truth is drawn from the prior, its rank among the draws must be uniform.

python -m benchmarks.calibration [STUDIES]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from numpyro import distributions as dist
from scipy import stats

import jirt

RANKS, BINS = 100, 10


def longitudinal(random):
    """20 subjects, 4 visits, two items with three categories. The random effects are sampled."""
    priors = {
        "baseline.mean": dist.Normal(0, 0.7),
        "slope.mean": dist.Normal(0, 0.3),
        "baseline.sd": dist.TruncatedNormal(1, 0.5, low=0.1),
        "slope.sd": dist.HalfNormal(0.3),
        "corr": dist.Uniform(-1, 1),
        "a": dist.LogNormal(0, 0.4),
        "first_cut": dist.Normal(0, 1),
        "log_gap": dist.Normal(0, 0.5),
    }
    first, gaps = random.normal(), random.lognormal(0, 0.5, 2)
    truth = {
        "baseline.mean": random.normal(0, 0.7),
        "slope.mean": random.normal(0, 0.3),
        "baseline.sd": stats.truncnorm(-1.8, np.inf, 1, 0.5).rvs(random_state=random),
        "slope.sd": abs(random.normal(0, 0.3)),
        "corr[baseline,slope]": random.uniform(-1, 1),
        "b[p,0|1]": 0,
        "b[p,1|2]": gaps[0],
        "a[q]": random.lognormal(0, 0.4),
        "b[q,0|1]": first,
        "b[q,1|2]": first + gaps[1],
    }
    visits = pd.DataFrame({"id": np.arange(80) // 4, "time": np.arange(80) % 4})
    return jirt.Model(latent=jirt.Linear(correlated=True), scale="anchor", priors=priors), truth, visits


def binary(random):
    """60 subjects and four 3PL items. The trait is integrated out."""
    priors = {"a": dist.LogNormal(0.3, 0.5), "b": dist.Normal(0, 1), "c": dist.Beta(2, 8)}
    values = {"a": random.lognormal(0.3, 0.5, 4), "b": random.normal(size=4), "c": random.beta(2, 8, 4)}
    truth = {f"{kind}[q{j}]": value for kind, row in values.items() for j, value in enumerate(row, 1)}
    return jirt.Model(jirt.ThreePL(), priors=priors), truth, 60


def ranks(study, seed):
    model, truth, design = study(np.random.default_rng([1, seed]))
    data = jirt.simulate(model, truth, design, seed=seed)
    posterior = jirt.sample(model, data, chains=2, warmup=400, draws=5 * (RANKS - 1), seed=seed)
    draws = posterior.draws().assign(trait=posterior.trait_draws()[3])[::10]
    truth = pd.Series(truth | {"trait": data.true_traits["trait"].iloc[3]}).loc[lambda values: values != 0]
    return (draws[truth.index] < truth).sum(), posterior.divergences > 0


def main(studies):
    warnings.simplefilter("ignore", jirt.ConvergenceWarning)  # short runs; none is left out
    uniform = True
    for study in (longitudinal, binary):
        found, diverged = zip(*(ranks(study, seed) for seed in range(studies)), strict=True)
        counts = {name: np.bincount(own * BINS // RANKS, minlength=BINS) for name, own in pd.DataFrame(found).items()}
        table = pd.DataFrame(counts).T.assign(p=[stats.chisquare(own).pvalue for own in counts.values()])
        print(f"\n{study.__name__}: ranks by tenth over {studies} studies, {sum(diverged)} with a divergence")
        print(table.round(3).to_string(), flush=True)
        uniform &= table["p"].min() > 0.01 / len(table)
    return int(not uniform)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 400))
