"""Large and sparse studies: time an answer, peak memory, and the gain from more cores. Each runs in its own process.

python -m benchmarks.scale [CASE...]
"""

import os
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import jirt
from benchmarks import workloads

_VISITS = {"id": "id", "time": "time"}


def _timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def _one_long(rng):
    """`cohort`, with one more subject who has 500 visits."""
    state = rng.bit_generator.state
    table = workloads.cohort(rng, 20_000)
    rng.bit_generator.state = state  # for the same items
    return pd.concat([table, workloads.trial(rng, 1, 20, 500).assign(id=0, time=np.linspace(0, 52, 500))])


# The table, how it is read, and whether standard errors are timed too.
CASES = {
    "trial": (workloads.trial, _VISITS, False),
    "cohort": (workloads.cohort, _VISITS, True),
    "one-core": (workloads.cohort, _VISITS, False),
    "million": (lambda rng: workloads.cohort(rng, 1_000_000), _VISITS, True),
    "none-long": (lambda rng: workloads.cohort(rng, 20_000), _VISITS, False),
    "one-long": (_one_long, _VISITS, False),
    "sparse": (workloads.sparse, {"id": "id", "item": "item", "response": "right"}, False),
    "patterns": (lambda rng: workloads.exam(rng, 2_000_000, 12), {}, True),
}


def measure(case):
    make, options, has_errors = CASES[case]
    table = make(np.random.default_rng(1))
    model = jirt.Model(latent=jirt.Linear() if "time" in options else None)
    if len(table) < 200_000:  # so quick that compilation would be most of the time
        jirt.fit(model, jirt.read(table, **options))
    data, reading = _timed(lambda: jirt.read(table, **options))
    fit, fitting = _timed(lambda: jirt.fit(model, data))
    errors = _timed(fit.summary)[1] if has_errors else 0
    each, peak = 1e6 / fit.n_answers, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{case}: {fit.n_answers:,} answers; read {reading:.1f} s, fit {fitting:.2f} s, errors {errors:.1f} s; "
        f"{each * (reading + fitting):.2f} µs an answer, {each * (reading + fitting + errors):.2f} with errors; "
        f"peak {peak:.2f} GB; {'converged' if fit.converged else 'NOT CONVERGED'}"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        measure(sys.argv[2])
    for case in () if "--here" in sys.argv else sys.argv[1:] or CASES:
        cores = sorted(os.sched_getaffinity(0))[: 1 if case == "one-core" else None]
        command = [sys.executable, "-m", "benchmarks.scale", "--here", case]
        subprocess.run(command, check=True, preexec_fn=lambda cores=cores: os.sched_setaffinity(0, cores))
