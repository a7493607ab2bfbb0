"""Simulate a two-arm trial with a rating scale, and recover how much the treatment slows the disease."""

import numpy as np
import pandas as pd

import jirt

design = pd.DataFrame(
    [
        (subject, week, "active" if subject % 2 else "placebo")
        for subject in range(1, 401)
        for week in (0, 4, 12, 24, 36)
    ],
    columns=["id", "week", "arm"],
)
truth = {"baseline.mean": 0, "baseline.sd": 1, "slope.mean": 0.04, "slope.arm[active]": -0.015, "slope.sd": 0.02}
for item, a, cuts in [
    ("gait", 1.6, (-1.0, 0.4, 1.6)),
    ("speech", 1.1, (-0.4, 1.0, 2.2)),
    ("tremor", 0.8, (-1.2, 0.8)),
    ("dressing", 2.0, (-0.2, 0.9, 1.8)),
]:
    truth[f"a[{item}]"] = a
    truth |= {f"b[{item},{k}|{k + 1}]": b for k, b in enumerate(cuts)}

model = jirt.Model(jirt.Graded(), jirt.Linear(slope=jirt.Random("arm")))
visits = jirt.read(design, id="id", time="week", items=[], reference={"arm": "placebo"})
data = jirt.simulate(model, truth, visits, seed=1)

fit = jirt.fit(model, data)
print(fit)

print("\nThe trajectory against the truth")
print(fit.summary().assign(truth=pd.Series(truth)).head(5)[["truth", "estimate", "lower", "upper"]].round(4))

scores = fit.scores()
print("\nThe first subject's trait")
print(scores.head(5).round(2).to_string(index=False))
print(f"\nScores correlate {np.corrcoef(scores['trait'], data.true_traits['trait'])[0, 1]:.2f} with the true traits")
