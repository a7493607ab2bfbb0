"""What an answer costs in each family, beside `Graded`, on simulated answers of one shape.

    python -m benchmarks.families

It times a pass for the likelihood and its gradient under three rules, and a whole default fit.
"""

import sys
import time
from statistics import median

import numpy as np
import pandas as pd

import jirt
from jirt.likelihood.marginal import differentiated
from jirt.likelihood.rules import Grid
from jirt.model.given import Given
from jirt.model.problem import join

_CUTS = {f"b[{{}},{k}|{k + 1}]": b for k, b in enumerate([-1.4, -0.5, 0.4, 1.3])}
_MIDDLE = {f"{kind}[{{}},0|{k}]": value for k in (1, 2, 3) for kind, value in [("slope", 0.6 * k), ("intercept", 0.4)]}
_LINE = {"a[{}]": 0.4, "intercept[{}]": 0.3}
FAMILIES = {
    "Graded": (jirt.Graded(), {"a[{}]": 1.3} | _CUTS),
    "Graded, probit": (jirt.Graded("probit"), {"a[{}]": 0.8} | _CUTS),
    "FourPL": (jirt.FourPL(), {"a[{}]": 2, "b[{}]": 0, "c[{}]": 0.2, "d[{}]": 0.9}),
    "PartialCredit": (jirt.PartialCredit(), {"a[{}]": 0.7} | _CUTS),
    "Nominal": (jirt.Nominal(), {"a[{}]": 2.4, "intercept[{},0|4]": 0} | _MIDDLE),
    "BoundedInteger, 0-4": (jirt.BoundedInteger(0, 4), _LINE | {"sd[{}]": 0.6}),
    "BoundedInteger, 0-70": (jirt.BoundedInteger(0, 70), _LINE | {"sd[{}]": 0.6}),
    "Binomial": (jirt.Binomial(12), _LINE),
    "Count": (jirt.Count(), _LINE),
    "Count, overdispersed": (jirt.Count(overdispersed=True), _LINE | {"dispersion[{}]": 0.3}),
    "Continuous": (jirt.Continuous(), _LINE | {"sd[{}]": 0.6}),
    "Continuous, log, censored": (jirt.Continuous(log=True, lower=0.5, upper=4), _LINE | {"sd[{}]": 0.6}),
}


def study(family, truth, longitudinal):
    """With the size of `trial` or of `survey`."""
    params = {label.format(f"q{j}"): value for j in range(30 if longitudinal else 40) for label, value in truth.items()}
    model, design = jirt.Model(family), 20_000
    if longitudinal:
        model, params = jirt.Model(family, jirt.Linear()), params | {"slope.mean": 0.015, "slope.sd": 0.012}
        design = pd.DataFrame({"id": np.repeat(range(1000), 8), "time": np.tile(np.linspace(0, 52, 8), 1000)})
    return model, params, jirt.simulate(model, params, design, seed=1)


def one_pass(model, params, data, rule):
    problem = join(model, data, Given(params, "params"))
    values = problem.values_at(Given(params, "params"))
    near = differentiated(problem, values, rule, None)[0]
    return lambda: differentiated(problem, values, rule, near)


def seconds(task):
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def tasks(family, truth):
    survey, trial = study(family, truth, False), study(family, truth, True)
    rules = [(survey, Grid(48, 6.0)), (trial, jirt.Quadrature(1)), (trial, jirt.Quadrature(5))]
    fits = [lambda case=case: jirt.fit(case[0], case[2]) for case in (survey, trial)]
    for fit in fits:
        fit()
    return [*(one_pass(*case, rule) for case, rule in rules), *fits], [survey[2].n_answers, *[trial[2].n_answers] * 2]


def main():
    print(f"{'times Graded':28}{'grid':>9}{'Laplace':>9}{'25 nodes':>9}{'survey fit':>12}{'trial fit':>11}")
    graded, answers = tasks(*FAMILIES["Graded"])
    for name in sys.argv[1:] or list(FAMILIES)[1:]:
        # In turns, since the machine's speed drifts.
        pairs = zip(tasks(*FAMILIES[name])[0], graded, [15, 15, 15, 3, 3], strict=True)
        ratios = [median(seconds(own) / seconds(other) for _ in range(count)) for own, other, count in pairs]
        print(f"{name:28}" + "{:9.1f}{:9.1f}{:9.1f}{:12.1f}{:11.1f}".format(*ratios), flush=True)
    costs = [
        median(seconds(task) for _ in range(15)) / count * 1e9 for task, count in zip(graded, answers, strict=False)
    ]
    print(f"{'Graded, ns an answer':28}" + "".join(f"{cost:9.1f}" for cost in costs))


if __name__ == "__main__":
    main()
