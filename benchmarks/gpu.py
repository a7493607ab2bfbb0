"""Fit the same tables on this machine's CPU and GPU, check that the results agree, and print the times.

python -m benchmarks.gpu [CASE...]
"""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import jirt
from benchmarks import courses, workloads


def _simulated(study):
    return study.model, study.simulate(1)


def _longitudinal(table):
    return jirt.Model(latent=jirt.Linear()), jirt.read(table, id="id", time="time")


def _domains(rng):
    return jirt.Model(loadings={f"d{k}": f"d{k}_*" for k in (1, 2, 3)}), jirt.read(workloads.domains(rng))


CASES = {
    "tutorial": lambda rng: _longitudinal(workloads.tutorial(rng)),
    "trial": lambda rng: _longitudinal(workloads.trial(rng)),
    "cohort": lambda rng: _longitudinal(workloads.cohort(rng)),
    "exam": lambda rng: (jirt.Model(), jirt.read(workloads.exam(rng))),
    "domains": _domains,
    "occasion": lambda rng: _simulated(courses.study(*courses.PRESETS["occasion"], 1000, 30)),
    "ode": lambda rng: _simulated(courses.dosed()),
    "neural": lambda rng: (jirt.Model(latent=jirt.Neural("arm")), courses.rise_and_fall().simulate(1)),
}


def measure(case):
    """Two fits in this process: the first compiles."""
    model, data = CASES[case](np.random.default_rng(1))
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        fit = jirt.fit(model, data)
        seconds.append(time.perf_counter() - started)
    summary = fit.summary().query("note != 'fixed'")
    return {"seconds": seconds, "loglik": fit.loglik, "converged": fit.converged} | summary[["estimate", "se"]].to_dict(
        "list"
    )


def on(platform, case):
    env = {**os.environ, "JAX_PLATFORMS": platform, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = [sys.executable, "-m", "benchmarks.gpu", "--here", case]
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main(cases):
    rows = {}
    for case in cases:
        cpu, gpu = on("cpu", case), on("cuda", case)
        rows[case] = {
            "CPU first": cpu["seconds"][0],
            "CPU warm": cpu["seconds"][1],
            "GPU first": gpu["seconds"][0],
            "GPU warm": gpu["seconds"][1],
            "loglik differs": abs(gpu["loglik"] - cpu["loglik"]),
            "estimates, SEs": np.max(np.abs(np.subtract(gpu["estimate"], cpu["estimate"])) / cpu["se"]),
            "errors, share": np.max(np.abs(np.divide(gpu["se"], cpu["se"]) - 1)),
            "converged": cpu["converged"] and gpu["converged"],
        }
        print(pd.DataFrame([rows[case]], [case]).to_string(header=len(rows) == 1, float_format="%.3g", col_space=14))
    return not all(row["converged"] and row["estimates, SEs"] < 0.05 for row in rows.values())


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        sys.exit(main(sys.argv[1:] or CASES))
