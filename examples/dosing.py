"""A daily oral dose inhibits the production of a biomarker, and symptoms follow the biomarker. Time is in days."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jirt


def turnover(t, marker, p, x):
    inhibition = p.imax * x.concentration / (p.ic50 + x.concentration)
    return jirt.indirect_response(marker, p.marker0, p.kout, production=1 - inhibition)


def at_rest(p, x):
    return p.marker0


def traits(t, marker, p, x):
    return [p.baseline + p.slope * t + p.effect * (marker / p.marker0 - 1), jnp.log(marker)]


latent = jirt.ODE(
    turnover,
    at_rest,
    traits,
    kinetics=jirt.OneCompartment(cl=jirt.Column("cl"), v=50, ka=12),  # from an earlier analysis of concentrations
    baseline=jirt.Random(),
    slope=jirt.Shared(),
    effect=jirt.Shared(),
    marker0=jirt.Random(log=True),
    kout=jirt.Shared(log=True),
    imax=jirt.Shared(),
    ic50=jirt.Random(log=True),
    correlated=["baseline", "marker0"],
)
model = jirt.Model(
    {"crp": jirt.Continuous(log=True), "*": jirt.Graded()},
    latent,
    loadings={"severity": "score*", "marker": "crp"},
    fixed={"a[crp,marker]": 1, "intercept[crp]": 0},  # crp measures the marker itself
)

clearances = np.random.default_rng(0).lognormal(np.log(60), 0.3, 200)
design = pd.DataFrame(
    [
        (k, day, (0, 25, 100, 400)[k % 4], cl)
        for k, cl in enumerate(clearances)
        for day in (0, 3, 7, 14, 28, 42, 63, 84)
    ],
    columns=["id", "day", "dose", "cl"],
)
visits = jirt.read(design, id="id", time="day", items=[], doses=jirt.Doses(amount="dose", every=1, count=84))

truth = {"slope.mean": 0.004, "effect.mean": 2.0, "marker0.mean": 20, "marker0.sd": 0.4, "kout.mean": 0.1}
truth |= {"imax.mean": 0.8, "ic50.mean": 1.0, "ic50.sd": 0.6, "corr[baseline,marker0]": 0.4, "sd[crp]": 0.15}
for k in range(1, 7):
    truth |= {f"a[score{k},severity]": 1 + k / 10} | {f"b[score{k},{c}|{c + 1}]": c - 0.5 - k / 5 for c in range(3)}
data = jirt.simulate(model, truth, visits, seed=1)

fit = jirt.fit(model, data)
print(fit)

print("\nA typical subject on doses that were not tried, which stop on day 84")
plan = pd.DataFrame(
    [(dose, day, 60) for dose in (0, 50, 200) for day in range(0, 127, 7)], columns=["dose", "day", "cl"]
)
course = fit.predict(plan, scale="total", items="score*", by="dose")
print(course.pivot(index="day", columns="dose", values="estimate").iloc[::3].round(2))
course.plot().savefig("dosing.png", dpi=120)
