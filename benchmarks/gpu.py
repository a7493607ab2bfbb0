"""Run the same work on this machine's CPU and GPU, check that the results agree, and print the times.

python -m benchmarks.gpu [CASE...]
"""

import json
import os
import resource
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd

import jirt
from benchmarks import courses, workloads


def _longitudinal(table):
    return jirt.Model(latent=jirt.Linear()), jirt.read(table, id="id", time="time")


def _dosed(_):
    study = courses.dosed()
    return study.model, study.simulate(1)


CASES = {
    "trial": lambda rng: _longitudinal(workloads.trial(rng)),
    "cohort": lambda rng: _longitudinal(workloads.cohort(rng)),
    "million": lambda rng: _longitudinal(workloads.cohort(rng, 1_000_000)),
    "exam": lambda rng: (jirt.Model(), jirt.read(workloads.exam(rng))),
    "domains": lambda rng: (
        jirt.Model(loadings={f"d{k}": f"d{k}_*" for k in (1, 2, 3)}),
        jirt.read(workloads.domains(rng)),
    ),
    "nuts": lambda rng: (jirt.Model(), jirt.read(workloads.exam(rng, 2000, 30))),
    "ode": _dosed,
}


def _timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def measure(case):
    """Twice in this process, since the first call compiles. `allowed` is how far another device's estimates may lie."""
    model, data = CASES[case](np.random.default_rng(1))
    if case == "nuts":
        (_, first), (result, warm) = (_timed(lambda: jirt.sample(model, data)) for _ in "12")
        table, errors = result.summary().query("sd > 0"), [np.nan] * 2
        table = table.assign(estimate=table["mean"], se=table["sd"], allowed=6 * table["mcse"])
    else:
        (earlier, first), (result, warm) = (_timed(lambda: jirt.fit(model, data)) for _ in "12")
        errors = [np.nan] * 2 if case == "million" and jax.default_backend() == "cpu" else None
        errors = errors or [_timed(fit.summary)[1] for fit in (earlier, result)]
        table = result.params.to_frame("estimate") if np.isnan(errors[0]) else result.summary()
        table = table.reindex(columns=["estimate", "se"]).assign(allowed=lambda table: 0.05 * table["se"])
    return table[["estimate", "se", "allowed"]].to_dict("list") | {
        "times": {"first": first, "warm": warm, "SEs": errors[1]},
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "loglik": getattr(result, "loglik", np.nan),
        "converged": bool(result.converged),
    }


def on(platform, case):
    env = (
        os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"} | ({"JAX_PLATFORMS": "cpu"} if platform == "cpu" else {})
    )
    command = [sys.executable, "-m", "benchmarks.gpu", "--on", platform, case]
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def compared(cpu, gpu):
    """The CPU has no standard errors for the million, which would take it minutes."""
    free = np.greater(gpu["se"], 0)
    ours, theirs = (pd.DataFrame({key: one[key] for key in ("estimate", "se", "allowed")})[free] for one in (cpu, gpu))
    gaps = (ours["estimate"] - theirs["estimate"]).abs()
    return {
        f"{name} {key}": one["times"][key] for name, one in (("CPU", cpu), ("GPU", gpu)) for key in one["times"]
    } | {
        "host GB": gpu["peak"],
        "loglik gap": abs(gpu["loglik"] - cpu["loglik"]),
        "gap in SEs": (gaps / theirs["se"]).max(),
        "SEs' gap": (ours["se"] / theirs["se"] - 1).abs().max(),
        "agree": cpu["converged"] and gpu["converged"] and bool((gaps < theirs["allowed"]).all()),
    }


def main(cases):
    probe = [sys.executable, "-c", "import jax; jax.devices('gpu')"]  # here it would take the GPU's memory
    if subprocess.run(probe, capture_output=True).returncode:
        return 'JAX finds no GPU. Install the extra "cuda13" or "cuda12", and see `jirt info`.'
    rows = []
    for case in cases:
        gpu = on("gpu", case)
        rows.append(row := compared(on("cpu", case), gpu))
        table = pd.DataFrame([row], [case.ljust(8)])
        print(table.to_string(header=len(rows) == 1, float_format="%.3g", col_space=10), flush=True)
    return not all(row["agree"] for row in rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--on"]:
        with jax.default_device(jax.local_devices(backend=sys.argv[2])[0]):
            print(json.dumps(measure(sys.argv[3])))
    else:
        sys.exit(main(sys.argv[1:] or CASES))
