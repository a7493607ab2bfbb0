"""Draws the pictures in the README and the docs, from seeded simulated studies.

make pictures
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import jirt

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from benchmarks import faults  # noqa: E402


def fitted(make, fault):
    model, _, data = make(np.random.default_rng(1), fault)
    return jirt.fit(model, data)


def save(figure, name):
    figure.savefig(HERE / f"{name}.png", dpi=90)


linear, figure = fitted(faults.trial, "Emax course"), Figure((9, 3.4), layout="constrained")
emax = jirt.fit(jirt.Model(latent=jirt.Emax()), linear.data)
for ax, fit, title in zip(figure.subplots(1, 2, sharey=True), (linear, emax), ("Linear()", "Emax()"), strict=True):
    fit.vpc().plot(ax)
    ax.set_title(title)
    ax.get_legend().remove()
handles, labels = figure.axes[0].get_legend_handles_labels()
entries = dict(zip(labels, handles, strict=True))
figure.legend(entries.values(), entries, loc="outside lower center", ncols=3, frameon=False)
save(figure, "total")
save(linear.vpc("categories", ["q0", "q1"]).plot(), "categories")
save(fitted(faults.sitting, "non-monotone item").item_curves(["q0", "q1", "q2"]).plot(), "curves")
save(fitted(faults.sitting, "second trait").q3().plot(), "q3")
