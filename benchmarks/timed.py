"""Fit each file in turn in this process, and print the times and estimates as one JSON line.

    python -m benchmarks.timed {jirt,jirt-laplace,jirt-nominal,...,theta-irt,mirt} FILE...

The clock runs from a table in memory to the estimates, so jirt's includes `jirt.read`. None computes standard errors.
"""

import gc
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def one_wave_model(program, items):
    import jirt

    groups = {name: f"{name}_*" for name in sorted({item.partition("_")[0] for item in items if "_" in item})}
    families = {"jirt-partial-credit": jirt.PartialCredit(), "jirt-nominal": jirt.Nominal()}
    loadings = {"jirt-domains": groups, "jirt-bifactor": {"general": "*"} | groups}
    return jirt.Model(families.get(program, jirt.Graded()), loadings=loadings.get(program))


def exact_at_mirt_estimates(program, file, mirt):
    import jirt

    data, params = jirt.read(file), {}
    model = one_wave_model(program, data.items)
    traits = list(model.loadings or [])
    for item, row in zip(data.items, mirt["items"], strict=True):
        a, d = [row[f"a{k}"] for k in range(1, max(len(traits), 1) + 1)], [row[f"d{k}"] for k in range(1, 5)]
        if program == "jirt-nominal":
            params |= {f"slope[{item},1|{k + 1}]": a[0] * row[f"ak{k}"] for k in range(1, 4)} | {f"a[{item}]": 4 * a[0]}
            params |= {f"intercept[{item},1|{k}]": value for k, value in enumerate(d, 2)}
            continue
        slopes = {f"a[{item},{trait}]": value for trait, value in zip(traits, a, strict=False) if value}
        params |= slopes or {f"a[{item}]": a[0]}
        steps = d if traits else np.diff(d, prepend=0)
        kind, values = ("intercept", steps) if len(slopes) > 1 else ("b", -np.array(steps) / sum(a))
        params |= {f"{kind}[{item},{k}|{k + 1}]": value for k, value in enumerate(values, 1)}
    for i, j in zip(*np.triu_indices(len(traits) * (program == "jirt-domains"), 1), strict=True):
        params[f"corr[{traits[i]}.baseline,{traits[j]}.baseline]"] = mirt["cov"][i][j]
    return jirt.loglik(model, params, data)


def jirt_fitter(program):
    import jirt
    from benchmarks import courses

    def fit(table):
        if "crp" in table:
            model = courses.dosed_model()
            data = jirt.read(table, id="id", time="time", items=["score*", "crp"], doses=courses.DAILY)
        elif "time" in table:
            model, data = (
                jirt.Model(latent=jirt.Emax() if "emax" in program else jirt.Linear()),
                jirt.read(table, id="id", time="time"),
            )
        else:
            model, data = one_wave_model(program, table.columns), jirt.read(table)
        return jirt.fit(model, data, method="laplace" if program.endswith("laplace") else "auto")

    def describe(fit):
        assert fit.converged
        params = fit.params
        a, b = (params[params.index.str.startswith(kind)] for kind in ("a[", "b["))
        return {
            "loglik": fit.loglik,
            "a": a.tolist(),
            "b": b.tolist(),
            "answers": fit.n_answers,
            "rule": fit.integration,
        }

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


PEERS = {"theta-irt": theta_fitter, "mirt": mirt_fitter}

if __name__ == "__main__":
    prepare, fit, describe = PEERS[sys.argv[1]]() if sys.argv[1] in PEERS else jirt_fitter(sys.argv[1])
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
