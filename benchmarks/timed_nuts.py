"""Sample a file four times in this process, and print the times and effective draws as one JSON line.

    python -m benchmarks.timed_nuts DATA.csv tutorial|two_pl [PRIOR_SD]

The clock runs from a table in memory to the posterior, with the search for the mode, warm-up and diagnostics.
"""

import json
import sys
import time

import arviz
import numpy as np
import pandas as pd

import jirt
from benchmarks import posteriors


def as_stan_names_them(draws):
    if "slope.sd" not in draws:
        return {
            f"{kind}[{j}]": column
            for kind in ("a", "intercept")
            for j, (_, column) in enumerate(draws.filter(regex=rf"^{kind}\[").items(), 1)
        }
    names = {
        "mu[1]": "baseline.mean",
        "mu[2]": "slope.mean",
        "baseline_sd": "baseline.sd",
        "slope_sd": "slope.sd",
        "first2": "b[score2,1|2]",
        "a2": "a[score2]",
    }
    gaps = {
        f"gaps{j}[{k}]": np.log(draws[f"b[score{j},{k + 1}|{k + 2}]"] - draws[f"b[score{j},{k}|{k + 1}]"])
        for j in (1, 2)
        for k in (1, 2)
    }
    return {name: draws[label] for name, label in names.items()} | gaps


def main(path, name, *prior_sd):
    table, runs = pd.read_csv(path), []
    model, columns = (
        getattr(posteriors, name)(*map(float, prior_sd)),
        {"id": "id", "time": "time"} if "time" in table else {},
    )
    for seed in range(4):
        started = time.perf_counter()
        posterior = jirt.sample(model, jirt.read(table, **columns), seed=seed)
        seconds = time.perf_counter() - started
        quantities = as_stan_names_them(posterior.draws())
        ess = min(float(arviz.ess(draws.to_numpy().reshape(4, -1))) for draws in quantities.values())
        means = {name: draws.mean() for name, draws in quantities.items()}
        runs.append({"seconds": seconds, "min_ess": ess, "divergences": posterior.divergences, "mean": means})
    print(json.dumps(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
