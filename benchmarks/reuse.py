"""Reading a large file beside pandas, and scoring with a loaded fit beside Python's start-up.

python -m benchmarks.reuse
"""

import json
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import jirt
from benchmarks import workloads

# In a process of its own, so that the peak of memory is this read's.
_READING = """
import json, resource, sys, timeit
import pandas, jirt
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
seconds = min(timeit.repeat(lambda: {call}, number=1, repeat=5))
print(json.dumps([seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024]))
"""
_CALLS = {
    "pandas.read_csv": "pandas.read_csv(sys.argv[1])",
    "jirt.read": "jirt.read(sys.argv[1], id='id', time='time')",
}


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def reading(folder):
    print("| `cohort`, subjects | pandas.read_csv | jirt.read | Ratio |\n|--:|--:|--:|--:|")
    for subjects in (100_000, 1_000_000):
        python("-m", "benchmarks.workloads", "cohort", folder / "cohort.csv", "--subjects", subjects)
        results = [
            json.loads(python("-c", _READING.format(call=call), folder / "cohort.csv")) for call in _CALLS.values()
        ]
        cells = " | ".join(f"{seconds:.2f} s, {megabytes:,.0f} MB" for seconds, megabytes in results)
        print(f"| {subjects:,} | {cells} | {results[1][0] / results[0][0]:.2f} |")


def studies():
    rng = np.random.default_rng(1)
    yield "exam", jirt.Model(), workloads.exam(rng), {}
    yield "survey", jirt.Model(), workloads.survey(rng), {}
    visits = {"id": "id", "time": "time", "items": "score*"}
    yield "tutorial", jirt.Model(latent=jirt.Linear()), workloads.tutorial(rng), visits
    trial = workloads.trial(rng).assign(arm=lambda table: np.where(table["id"] % 2, "active", "placebo"))
    yield "trial", jirt.Model(latent=jirt.Linear(slope=jirt.Random("arm"))), trial, visits


def scoring(folder):
    start = min(timeit.repeat(lambda: python("-c", "import jax"), number=1, repeat=5))
    print(f'\n`python -c "import jax"`: {start:.2f} s\n')
    print("| Fit | File | One subject: EAP | MAP | WLE | All: EAP | MAP | WLE |\n|---|" + "--:|" * 7)
    for name, model, table, options in studies():
        jirt.fit(model, jirt.read(table, **options)).save(folder / "fit.jirt")
        fit, cells = jirt.load(folder / "fit.jirt"), []
        one = table[table["id"] == 1] if options else table.iloc[:1]
        for rows, repeats in [(one, 200), (table, 3)]:
            for method in ("eap", "map", "wle"):
                times = timeit.repeat(lambda: fit.scores(rows, method), number=1, repeat=1 + repeats)  # noqa: B023
                cells.append(f"{1e3 * np.median(times[1:]):,.1f} ms")
        print(f"| `{name}` | {(folder / 'fit.jirt').stat().st_size / 1e6:.1f} MB | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as spare:
        reading(Path(spare))
        scoring(Path(spare))
