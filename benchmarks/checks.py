"""The time and memory that checks take: beside a fit, beside R mirt, and in a report.

python -m benchmarks.checks [COMMAND THAT RUNS ANOTHER WHERE R IS, such as: micromamba run -p build/peers]
"""

import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import jirt
from benchmarks import workloads

_VISITS = {"id": "id", "time": "time", "items": "score*"}


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


def first_and_later(call, model, data):
    """Each on a new fit, so that nothing but compiled programs is reused."""
    first, *later = (timed(call, jirt.fit(model, data))[1] for _ in range(6))
    return first, np.median(later)


def predictive():
    model, data = jirt.Model(latent=jirt.Linear()), jirt.read(workloads.trial(np.random.default_rng(1)), **_VISITS)
    fit, first_fit = timed(jirt.fit, model, data)
    later_fit = np.median([timed(jirt.fit, model, data)[1] for _ in range(5)])
    print(f"trial: a fit takes {first_fit:.2f} s at first, then {later_fit:.3f} s")
    for kind in ("categories", "mean", "total"):
        first, later = first_and_later(lambda fit, kind=kind: fit.vpc(kind), model, data)
        print(f"  vpc({kind!r}): {first:.2f} s at first, then {later:.3f} s, or {later / later_fit:.1f} fits")
    for replicates in (500, 5000, 20_000):
        tracemalloc.start()
        fit.vpc("categories", replicates=replicates)
        print(f"  {replicates:,} replicates: a peak of {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


def beside_mirt(folder, within):
    table = workloads.survey(np.random.default_rng(1))
    table.to_csv(folder / "survey.csv", index=False)
    command = [*within, "Rscript", Path(__file__).parent / "peers" / "mirt_checks.R", folder / "survey.csv"]
    mirt = json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    print(f"survey: R mirt takes {mirt['S_X2']['seconds']:.2f} s for S-X2 without infit and outfit")
    checks = {"items": jirt.Fit.item_fit, "C2": jirt.Fit.m2, "M2*": lambda fit: fit.m2(kind="M2*")}
    for name, check in checks.items():
        first, later = first_and_later(check, jirt.Model(), data := jirt.read(table))
        theirs, seconds = mirt[name]["table"]["S_X2" if name == "items" else "M2"], mirt[name]["seconds"]
        ours = check(jirt.fit(jirt.Model(), data))["s_x2" if name == "items" else "m2"]
        print(
            f"survey, {name}: {first:.2f} s at first, then {later:.3f} s; R mirt {seconds:.2f} s, or "
            f"{seconds / later:.1f} times; the statistics differ by {np.median(np.abs(ours / theirs - 1)):.2%}"
        )


def _reported(fit, folder):
    fit.summary()  # the standard errors are the fit's work
    return timed(fit.report, folder / "report.html")


def reports(folder):
    for name in ("tutorial", "trial", "survey", "leaderboard"):
        table = workloads.WORKLOADS[name](np.random.default_rng(1))
        latent, options = (jirt.Linear(), _VISITS) if "time" in table else (jirt.Static(), {})
        model, data = jirt.Model(latent=latent), jirt.read(table, **options)
        (path, first), (_, later) = (_reported(jirt.fit(model, data), folder) for _ in range(2))
        print(f"{name}: a report takes {first:.1f} s at first, then {later:.1f} s; {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as spare:
        predictive()
        beside_mirt(Path(spare), sys.argv[1:])
        reports(Path(spare))
