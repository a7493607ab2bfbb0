"""A small, untidy study, and models of it written both for jirt and for the brute-force oracle."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import jirt
from benchmarks import oracle
from jirt.inference.objective import Objective
from jirt.likelihood.mesh import accurately_meshed
from jirt.model.given import Given
from jirt.model.problem import join
from jirt.model.space import Space

ITEMS = {"p": (1.3, [-0.8, 0.3, 1.4]), "q": (-0.9, [0.4]), "r": (0.7, [-0.2, 1.0])}


def emax(t, p, x):
    return p.baseline + p.emax * x.dose * t / (p.et50 + t)


def _correlated(v, row, z):
    rho = v["corr[baseline,slope]"]
    slope = v["slope.mean"] + v["slope.age"] * row.age + v["slope.sd"] * (rho * z[0] + np.sqrt(1 - rho**2) * z[1])
    return v["baseline.mean"] + v["baseline.sd"] * z[0] + slope * row.time


def _saturating(v, row, z):
    et50 = v["et50.mean"] * np.exp(v["et50.sd"] * z[1])
    return v["baseline.mean"] + v["baseline.sd"] * z[0] + v["emax.mean"] * row.dose * row.time / (et50 + row.time)


def _constant(v, row, z):
    return v["baseline.mean"] + v["baseline.age"] * row.age + v["baseline.sd"] * z[0]


class Case:
    def __init__(self, latent, trait, truth, probit=()):
        families = {name: jirt.Graded("probit") for name in probit} | {"*": jirt.Graded()}
        self.model, self.trait, self.probit = jirt.Model(families, latent), trait, probit
        self.params = {"baseline.mean": 0.0, "baseline.sd": 1.0, **truth}
        for name, (a, cuts) in ITEMS.items():
            self.params |= {f"a[{name}]": a} | dict(zip(_cut_labels(name), cuts, strict=True))

    def table(self, subjects, seed=0):
        """One to five visits at uneven times, in shuffled rows, with a tenth of the answers missing."""
        rng = np.random.default_rng(seed)
        rows = []
        for subject in range(subjects):
            age, z = rng.normal(), rng.normal(size=2)
            for time in rng.uniform(0, 8, 5 if subject == 0 else rng.integers(1, 6)):
                row = pd.Series({"id": subject, "time": time, "age": age, "dose": rng.choice([0.5, 1.0])})
                for name, item in self._items(self.params).items():
                    shares = oracle.category_probabilities(self.trait(self.params, row, z), *item)
                    row[name] = rng.choice(len(shares), p=shares) if rng.random() > 0.1 else np.nan
                rows.append(row)
        return pd.DataFrame(rows).sample(frac=1, random_state=seed).reset_index(drop=True)

    def brute_force(self, table, params, points=61):
        effects = 1 if self.trait is _constant else 2
        return oracle.by_subject(table, self._items(params), lambda row, z: self.trait(params, row, z), effects, points)

    def _items(self, v):
        return {
            name: (v[f"a[{name}]"], [v[label] for label in _cut_labels(name)], ndtr if name in self.probit else expit)
            for name in ITEMS
        }


def _cut_labels(name):
    cuts = len(ITEMS[name][1])
    return [f"b[{name}]"] if cuts == 1 else [f"b[{name},{k}|{k + 1}]" for k in range(cuts)]


def read(table):
    return jirt.read(table, id="id", time="time", items=list(ITEMS))


CASES = {
    "correlated": Case(
        jirt.Linear(slope=jirt.Random("age"), correlated=True),
        _correlated,
        {"slope.mean": 0.1, "slope.age": 0.08, "slope.sd": 0.3, "corr[baseline,slope]": -0.4},
    ),
    "curved": Case(
        jirt.Trajectory(emax, baseline=jirt.Random(), emax=jirt.Shared(), et50=jirt.Random(log=True)),
        _saturating,
        {"emax.mean": 4.0, "et50.mean": 3.0, "et50.sd": 1.0},
    ),
    "constant": Case(jirt.Static(jirt.Random("age")), _constant, {"baseline.age": 0.7}, probit=["p", "q"]),
}


def differences(function, params, names, step=1e-4):
    """Central differences, stacked on the first axis."""
    return np.array(
        [
            (function({**params, name: params[name] + step}) - function({**params, name: params[name] - step}))
            / (2 * step)
            for name in names
        ]
    )


def gradient(model, params, data, rule):
    """The engine's own, by label."""
    problem = join(model, data, given := Given(params, "params"))
    problem, space = (
        accurately_meshed(problem, problem.values_at(given))[0],
        Space(problem.labels, problem.labels.nothing()),
    )

    def coordinates(params):
        return space.coordinates(problem.values_at(Given(params, "params")))

    point = Objective(problem, space, None, lambda *_: None).at(coordinates(params), rule)
    return pd.Series(differences(coordinates, params, params, 1e-6) @ point.gradient, list(params))


def assert_recovered(fit, truth):
    summary = fit.summary().query("note != 'fixed'")
    assert fit.converged
    assert ((summary["estimate"] - pd.Series(truth)[summary.index]).abs() < 4 * summary["se"]).all()
