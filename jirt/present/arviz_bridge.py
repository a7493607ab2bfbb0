"""Draws as ArviZ holds and plots them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
lazy import arviz

from jirt.numerics.arrays import Bools, Floats

Plot = Literal["trace", "density", "pair"]


def inference_data(
    labelled: Mapping[str, Floats], stats: Mapping[str, Floats], logliks: Floats | None, subjects: list[Any]
) -> Any:
    """Labels such as a[q1] become a variable `a` with a coordinate `q1`, which ArviZ prints as the label again."""
    posterior, members = dict[str, Any](), dict[str, dict[str, Floats]]()
    for label, draws in labelled.items():
        kind, bracket, inside = label.partition("[")
        if bracket and label.endswith("]"):
            members.setdefault(kind, {})[inside[:-1]] = draws
        else:
            posterior[label] = draws
    posterior |= {kind: np.stack(list(own.values()), -1) for kind, own in members.items()}
    dims = {kind: [f"{kind}_of"] for kind in members} | {"answers": ["subject"]}
    coords = {f"{kind}_of": list(own) for kind, own in members.items()} | {"subject": subjects}
    groups = {"posterior": posterior, "sample_stats": dict(stats)}
    return arviz.from_dict(
        groups | ({} if logliks is None else {"log_likelihood": {"answers": logliks}}), coords=coords, dims=dims
    )


class LeftOut(NamedTuple):
    by_subject: "pd.Series[float]"  # the log density of their answers, given the others'
    parameters: float  # the effective number
    unreliable: int  # subjects for whom importance sampling fails


def left_out(data: Any) -> LeftOut:
    found = arviz.loo(data, pointwise=True)
    return LeftOut(found.elpd_i.to_series(), float(found.p), int((found.pareto_k > found.good_k).sum()))


def plot(kind: Plot, labelled: Mapping[str, Floats], diverging: Bools) -> Any:
    """The Matplotlib figure."""
    plain = {label.replace("$", r"\$").replace("/", "\N{DIVISION SLASH}"): draws for label, draws in labelled.items()}
    data, count = arviz.from_dict({"posterior": plain, "sample_stats": {"diverging": diverging}}), len(labelled)
    rows = -(-count // 4)
    columns = -(-count // rows)
    size = {
        "trace": (11, 1.6 * count + 0.5),
        "density": (3.2 * columns, 2.3 * rows),
        "pair": (1.9 * count + 1, 1.8 * count + 1),
    }[kind]
    draw, options = {
        "trace": (arviz.plot_trace_dist, dict[str, Any]()),
        "density": (arviz.plot_dist, {"ci_prob": 0.95, "col_wrap": columns}),
        "pair": (arviz.plot_pair, {"visuals": {"divergence": True, "scatter": {"alpha": 0.2, "size": 4}}}),
    }[kind]
    with arviz.rc_context({"plot.max_subplots": None}):
        figure = draw(data, backend="matplotlib", figure_kwargs={"figsize": size}, **options).viz["figure"].item()
    figure.set_layout_engine("constrained")
    return figure
