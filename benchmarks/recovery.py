"""Whether courses are recovered from automatic starts, and how well a network learns one that it is not told.

python -m benchmarks.recovery [CASE...] [--seeds N]

A seed counts as recovered if the fit converged, a fit from the truth does no better, and every parameter of the
course is within four standard errors of the truth.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import jirt
from benchmarks import courses

CASES = [*courses.PRESETS, "ode", "neural"]


def recovery(name, seeds):
    study = courses.dosed() if name == "ode" else courses.study(*courses.PRESETS[name])
    truth, recovered, silent, covered = pd.Series(study.truth), 0, 0, []
    is_item = truth.index.str.match(r"(a|b|sd)\[")
    first = 10_000 * CASES.index(name)  # or all the cases would share their luck
    for seed in range(first, first + seeds):
        fit = jirt.fit(study.model, data := study.simulate(seed))
        summary = fit.summary().loc[truth.index]
        is_highest = fit.loglik > jirt.fit(study.model, data, init=truth).loglik - 0.05
        is_near = ((summary["estimate"] - truth).abs() < 4 * summary["se"])[~is_item].all()
        recovered += fit.converged and is_highest and is_near
        silent += fit.converged and not is_highest
        covered.append(truth.between(summary["lower"], summary["upper"]))
    shares = 100 * pd.DataFrame(covered).mean()
    print(
        f"{name:12} {recovered} of {seeds} recovered, {silent} failed silently; 95% intervals cover "
        f"{shares[~is_item].mean():.1f}% for the course (least: {shares[~is_item].idxmin()}, "
        f"{shares[~is_item].min():.0f}%) and {shares[is_item].mean():.1f}% for the items",
        flush=True,
    )


def network(seeds):
    study, others, arm = courses.rise_and_fall(), courses.rise_and_fall(2000).simulate(0), jirt.Random("arm")
    latents = {"true": study.model.latent, "linear": jirt.Linear(slope=arm), "emax": jirt.Emax(emax=arm)}
    models = {name: jirt.Model(latent=one) for name, one in (latents | {"neural": jirt.Neural("arm")}).items()}
    rows = []
    for seed in range(1, seeds + 1):
        fits = {name: jirt.fit(model, study.simulate(seed)) for name, model in models.items()}
        rows.append({name: jirt.loglik(fit.model, fit.params, others) for name, fit in fits.items()})
        course = fits["neural"].predict(courses.WEEKS[1:], kind="population", by="arm")
        true = np.where(course["arm"] == "active", 0.8, 1.5) * course["time"] / 8 * np.exp(1 - course["time"] / 8)
        rows[-1]["covered"] = 100 * true.between(course["lower"], course["upper"]).mean()
    table = pd.DataFrame(rows)
    better = np.maximum(table["linear"], table["emax"])
    print("\nLog-likelihood of 2,000 other subjects, after fitting 400 whose trait rises and falls")
    table["closed"] = 100 * (table["neural"] - better) / (table["true"] - better)
    print(table.agg(["min", "mean", "max"]).round(1).to_string())
    print("closed: percent of the gap from the better preset to the true model")
    print("covered: percent of the network's 95% intervals for each arm's mean course that hold the truth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", jirt.ConvergenceWarning)  # they are counted
    for case in options.cases:
        network(options.seeds) if case == "neural" else recovery(case, options.seeds)
