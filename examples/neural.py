"""A network learns a course that rises and falls, which no straight line can follow."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jirt


def flare(t, p, x):
    return p.baseline + p.peak * t / 8 * jnp.exp(1 - t / 8)


weeks = (0, 2, 4, 8, 12, 20, 32, 52)
design = pd.DataFrame(
    [(subject, week, "active" if subject % 2 else "placebo") for subject in range(600) for week in weeks],
    columns=["id", "week", "arm"],
)
truth = {"peak.mean": 1.5, "peak.arm[active]": -0.7, "peak.sd": 0.6}
for k in range(1, 7):
    truth |= {f"a[q{k}]": 1 + k / 8} | {f"b[q{k},{c}|{c + 1}]": 1.1 * c - k / 5 for c in range(3)}
true_model = jirt.Model(latent=jirt.Trajectory(flare, baseline=jirt.Random(), peak=jirt.Random("arm")))
visits = jirt.read(design, id="id", time="week", items=[], reference={"arm": "placebo"})
everyone = jirt.simulate(true_model, truth, visits, seed=1)
data, others = everyone.subset(range(300)), everyone.subset(range(300, 600))

model = jirt.Model(latent=jirt.Neural("arm"))
fit = jirt.fit(model, data)
print(fit)

linear = jirt.Model(latent=jirt.Linear(slope=jirt.Random("arm")))
print("\nLog-likelihood of 300 other subjects")
print(f"linear  {jirt.loglik(linear, jirt.fit(linear, data).params, others):.0f}")
print(f"neural  {jirt.loglik(model, fit.params, others):.0f}")
print(f"truth   {jirt.loglik(true_model, truth, others):.0f}")

figure = fit.predict(kind="population", by="arm").plot()
t = np.linspace(0, 52, 105)
figure.axes[0].plot(t, np.outer(t / 8 * np.exp(1 - t / 8), [1.5, 0.8]), "k--", linewidth=0.9)
figure.savefig("neural.png", dpi=120)
