"""How often each check raises a flag: on studies that follow the model, and on studies with one planted fault.

python -m benchmarks.faults [STUDIES]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import chdtrc

import jirt
from benchmarks.workloads import graded, item_bank

_ITEMS, _WEEKS = 8, [0, 4, 8, 16, 24, 48]
_A, _B = item_bank(np.random.default_rng(0), _ITEMS, 4)
_TRUTH = {"baseline.mean": 0, "baseline.sd": 1}
_TRUTH |= {f"a[q{j}]": a for j, a in enumerate(_A)}
_TRUTH |= {f"b[q{j},{k}|{k + 1}]": b for j, row in enumerate(_B) for k, b in enumerate(row, 1)}
FAULTS = {
    "trial": ["Emax course", "omitted treatment", "misread items"],
    "sitting": ["second trait", "dependent pair", "non-monotone item", "skewed trait"],
}


def _answers(rng, traits):
    return {f"q{j}": graded(rng, trait, _A[j], _B[j]) for j, trait in enumerate(traits)}


def sitting(rng, fault=None, subjects=1000):
    """A model, its true values but for the fault, and the data."""
    traits = np.tile(rng.normal(size=subjects), (_ITEMS, 1))
    match fault:
        case "second trait":
            traits[:4] = 0.6 * traits[0] + 0.8 * rng.normal(size=subjects)
        case "dependent pair":
            traits[:2] += rng.normal(size=subjects)
        case "non-monotone item":
            traits[0] = 0.7 - np.abs(traits[0] - 0.7)
        case "skewed trait":
            traits[:] = (rng.gamma(4, size=subjects) - 4) / 2
    return jirt.Model(), _TRUTH, jirt.read(pd.DataFrame(_answers(rng, traits)))


def trial(rng, fault=None, subjects=300, slope_sd=0.015):
    table = pd.DataFrame({"id": np.repeat(np.arange(subjects), len(_WEEKS)), "week": _WEEKS * subjects})
    table["active"] = table["id"] % 2
    baseline, slope = rng.normal(size=(2, subjects)).repeat(len(_WEEKS), 1)
    slope = 0.03 + slope_sd * slope - 0.03 * table["active"] * (fault == "omitted treatment")
    time = 56 * table["week"] / (8 + table["week"]) if fault == "Emax course" else table["week"]
    traits = np.tile(baseline + slope * time, (_ITEMS, 1))
    if fault == "misread items":  # by a tenth of the subjects, who answer half of them the other way round
        traits[:4, : len(table) // 10] *= -1
    table = table.assign(**_answers(rng, traits))
    truth = _TRUTH | {"slope.mean": 0.03, "slope.sd": slope_sd}
    return jirt.Model(latent=jirt.Linear()), truth, jirt.read(table, id="id", time="week", items="q*")


def alarms(result):
    """Whether each check flags anything; then the shares of single tests, points and subjects that are out."""
    is_timed, items, curves = result.data.time is not None, result.item_fit(), result.item_curves()
    kinds, by = (["total", "mean", "categories"], "active") if is_timed else (["total", "categories"], None)
    found = {f"vpc: {kind}": result.vpc(kind, by=by, replicates=199)["flagged"].any() for kind in kinds}
    if is_timed:
        means = result.residuals().groupby("week")["quantile"].agg(["mean", "size"])
        found["residuals by time"] = chdtrc(len(means), means["size"] @ means["mean"] ** 2) <= 0.05
    return found | {
        "item_fit": items["flagged"].any(),
        "q3": result.q3()["flagged"].any(),
        "m2": result.m2()["p"].iloc[0] <= 0.05,
        "shrinkage": result.shrinkage()["flagged"].any(),
        "items with S-X2 p < 0.05": (items["p"] <= 0.05).mean(),
        "items with curve p < 0.05": (items["curve_p"] <= 0.05).mean(),
        "item_curves: points outside": 1 - curves["model"].between(curves["lower"], curves["upper"]).mean(),
        "person_fit: subjects": result.person_fit()["flagged"].mean(),
    }


def boundary(rng):
    """Whether a slope SD that is truly 0 is found, by `compare` and by a plain chi-squared test."""
    model, _, data = trial(rng, slope_sd=0)
    without = jirt.fit(jirt.Model(latent=jirt.Linear(slope=jirt.Shared())), data)
    row = jirt.compare(without, jirt.fit(model, data)).iloc[1]
    return {"compare": row["p"] <= 0.05, "plain chi-squared": chdtrc(1, row["chi2"]) <= 0.05}


def main(studies):
    for make in (trial, sitting):
        columns = {"true values": [], "true model": []}
        for seed in range(studies):
            model, truth, data = make(np.random.default_rng(seed))
            columns["true values"].append(alarms(model.at(truth, data)))
            columns["true model"].append(alarms(jirt.fit(model, data)))
        for fault in FAULTS[make.__name__]:
            made = (make(np.random.default_rng(seed), fault) for seed in range(studies // 8))
            columns[fault] = [alarms(jirt.fit(model, data)) for model, _, data in made]
        table = pd.DataFrame({name: 100 * pd.DataFrame(rows).mean() for name, rows in columns.items()})
        print(f"{make.__name__}: percent, of {studies} studies, or {studies // 8} with a fault")
        print(table.round(1).to_string(), end="\n\n", flush=True)
    rates = 100 * pd.DataFrame(boundary(np.random.default_rng(seed)) for seed in range(2 * studies)).mean()
    print(f"A slope SD of 0: percent rejected at 5%, of {2 * studies} studies\n{rates.to_string()}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
