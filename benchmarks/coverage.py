"""How often 95% intervals hold the truth, over simulated `tutorial` studies.

python -m benchmarks.coverage [STUDIES]
"""

import sys

import numpy as np
import pandas as pd

import jirt
from benchmarks.workloads import TUTORIAL_TRUTH, tutorial


def main(studies):
    model, truth = jirt.Model(latent=jirt.Linear(), scale="anchor"), pd.Series(TUTORIAL_TRUTH)
    hits, bounded, converged = {"information": [], "sandwich": []}, [], 0
    for seed in range(1, studies + 1):
        fit = jirt.fit(model, jirt.read(tutorial(np.random.default_rng(seed)), id="id", time="time"))
        converged += fit.converged
        for se, found in hits.items():
            summary = fit.summary(se).query("note != 'fixed'")
            found.append((summary["lower"] <= truth[summary.index]) & (truth[summary.index] <= summary["upper"]))
        bounded.append(summary["note"] != "")
    table = pd.DataFrame(
        {name: 100 * pd.DataFrame(rows).mean() for name, rows in {**hits, "no interval": bounded}.items()}
    )
    print(f"{converged} of {studies} fits converged. Percent covered; no interval counts as a miss.\n")
    print(table.round(1).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
