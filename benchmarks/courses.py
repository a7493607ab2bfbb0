"""Simulated trials with curved, varying, dosed and neural courses, each with its model and true parameters."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jirt
from benchmarks.workloads import item_bank

WEEKS = (0, 2, 4, 8, 12, 20, 32, 52)


class Study(NamedTuple):
    model: jirt.Model
    truth: dict
    design: jirt.Data

    def simulate(self, seed):
        return jirt.simulate(self.model, self.truth, self.design, seed=seed)


def items(count, categories=4, seed=0):
    truth = {}
    for j, (a, cuts) in enumerate(zip(*item_bank(np.random.default_rng(seed), count, categories), strict=True), 1):
        truth |= {f"a[score{j}]": a} | {f"b[score{j},{k}|{k + 1}]": b for k, b in enumerate(cuts, 1)}
    return truth


def visits(subjects, times):
    ids = np.repeat(np.arange(1, subjects + 1), len(times))
    return pd.DataFrame({"id": ids, "time": np.tile(times, subjects), "arm": np.where(ids % 2, "placebo", "active")})


def study(latent, truth, subjects=200, count=8, times=WEEKS):
    design = jirt.read(visits(subjects, times), id="id", time="time", items=[], reference={"arm": "placebo"})
    return Study(jirt.Model(latent=latent), truth | items(count), design)


_ARM = jirt.Random("arm")
PRESETS = {
    "emax": (jirt.Emax(emax=_ARM), {"emax.mean": 1.5, "emax.arm[active]": -0.6, "emax.sd": 0.6, "et50.mean": 10}),
    "exponential": (
        jirt.Exponential(change=_ARM),
        {"change.mean": -1.2, "change.arm[active]": -0.5, "change.sd": 0.6, "rate.mean": 0.12},
    ),
    "weibull": (
        jirt.Weibull(change=_ARM),
        {"change.mean": 1.5, "change.arm[active]": -0.6, "change.sd": 0.6, "scale.mean": 14, "shape.mean": 1.8},
    ),
    "power": (
        jirt.Power(slope=_ARM, unit=20),
        {"slope.mean": 0.9, "slope.arm[active]": -0.35, "slope.sd": 0.4, "power.mean": 0.6},
    ),
    "occasion": (
        jirt.Linear(slope=_ARM, occasion=True),
        {"slope.mean": 0.03, "slope.arm[active]": -0.012, "slope.sd": 0.015, "occasion.sd": 0.4},
    ),
}


def _turnover(t, marker, p, x):
    inhibition = p.imax * x.concentration / (p.ic50 + x.concentration)
    return jirt.indirect_response(marker, p.marker0, p.kout, production=1 - inhibition)


def _at_rest(p, x):
    return p.marker0


def _traits(t, marker, p, x):
    return [p.baseline + p.slope * t + p.effect * (marker / p.marker0 - 1), jnp.log(marker)]


def dosed_table(subjects):
    table = visits(subjects, (0, 3, 7, 14, 28, 42, 63, 84)).drop(columns="arm")
    clearances = np.random.default_rng(0).lognormal(np.log(60), 0.3, subjects)
    return table.assign(dose=np.array([0, 25, 100, 400])[table["id"] % 4], cl=clearances[table["id"] - 1])


DAILY = jirt.Doses(amount="dose", every=1, count=84)


def dosed_model():
    """The model of `examples/dosing.py`: time in days, a daily oral dose, and a marker that drives the symptoms."""
    latent = jirt.ODE(
        _turnover,
        _at_rest,
        _traits,
        kinetics=jirt.OneCompartment(cl=jirt.Column("cl"), v=50, ka=12),
        baseline=jirt.Random(),
        slope=jirt.Shared(),
        effect=jirt.Shared(),
        marker0=jirt.Random(log=True),
        kout=jirt.Shared(log=True),
        imax=jirt.Shared(),
        ic50=jirt.Random(log=True),
        correlated=["baseline", "marker0"],
    )
    return jirt.Model(
        {"crp": jirt.Continuous(log=True), "*": jirt.Graded()},
        latent,
        loadings={"severity": "score*", "marker": "crp"},
        fixed={"a[crp,marker]": 1, "intercept[crp]": 0},
    )


def dosed(subjects=200):
    truth = {"slope.mean": 0.004, "effect.mean": 2.0, "marker0.mean": 20, "marker0.sd": 0.4, "kout.mean": 0.1}
    truth |= {"imax.mean": 0.8, "ic50.mean": 1.0, "ic50.sd": 0.6, "corr[baseline,marker0]": 0.4, "sd[crp]": 0.15}
    truth |= {key.replace("]", ",severity]") if key[0] == "a" else key: value for key, value in items(6).items()}
    return Study(dosed_model(), truth, jirt.read(dosed_table(subjects), id="id", time="time", items=[], doses=DAILY))


def _rise_and_fall(t, p, x):
    return p.baseline + p.peak * t / 8 * jnp.exp(1 - t / 8)


def rise_and_fall(subjects=400):
    latent = jirt.Trajectory(_rise_and_fall, baseline=jirt.Random(), peak=_ARM)
    return study(latent, {"peak.mean": 1.5, "peak.arm[active]": -0.7, "peak.sd": 0.6}, subjects)
