"""Fit each file in turn in this process, and print the times and estimates as one JSON line.

    python -m benchmarks.timed {jirt,jirt-laplace,theta-irt,mirt} FILE...

The clock runs from a table in memory to the estimates, so jirt's includes `jirt.read`. None computes standard errors.
"""

import gc
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def jirt_fitter(method):
    import jirt

    def fit(table):
        if "time" in table:
            model, data = jirt.Model(latent=jirt.Linear()), jirt.read(table, id="id", time="time")
        else:
            model, data = jirt.Model(), jirt.read(table)
        return jirt.fit(model, data, method=method)

    def describe(fit):
        assert fit.converged
        params = fit.params
        a, b = (params[params.index.str.startswith(kind)] for kind in ("a[", "b["))
        return {"loglik": fit.loglik, "a": a.tolist(), "b": b.tolist(), "answers": fit.n_answers}

    return lambda table: table, fit, describe


def theta_fitter():
    import theta

    def describe(fit):
        return {"loglik": float(fit.loglik), "a": np.ravel(fit.a).tolist(), "b": np.ravel(fit.b).tolist()}

    return lambda table: table.to_numpy(float), lambda answers: theta.fit(answers, "2PL"), describe


def mirt_fitter():
    import mirt

    def fit(answers):
        return mirt.fit_mirt(answers, "GRM", n_quadpts=61, compute_standard_errors=False, accelerate="squarem")

    def describe(fit):
        a, b = (fit.model.parameters[name].ravel().tolist() for name in ("discrimination", "thresholds"))
        return {"loglik": float(fit.log_likelihood), "a": a, "b": b}

    return lambda table: table.to_numpy() - 1, fit, describe


def peak_memory():
    """On Linux. `ru_maxrss` would report the parent's peak if that were higher."""
    status = Path("/proc/self/status")
    return 1024 * float(status.read_text().partition("VmHWM:")[2].split()[0]) if status.exists() else float("nan")


FITTERS = {
    "jirt": lambda: jirt_fitter("auto"),
    "jirt-laplace": lambda: jirt_fitter("laplace"),
    "theta-irt": theta_fitter,
    "mirt": mirt_fitter,
}

if __name__ == "__main__":
    prepare, fit, describe = FITTERS[sys.argv[1]]()
    runs = []
    for path in sys.argv[2:]:
        # The copy joins the columns into one array, as the peers get them.
        table = prepare(pd.read_csv(path).copy())
        gc.collect()  # or this fit pays for the garbage of the last one
        started = time.perf_counter()
        result = fit(table)
        seconds = time.perf_counter() - started
        runs.append({"seconds": seconds, "bytes": peak_memory(), **describe(result)})
        del table, result
    print(json.dumps(runs))
