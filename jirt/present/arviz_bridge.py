"""Draws as ArviZ holds and plots them. ArviZ 1 changed both; Python 3.11 can only have the version before."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Literal

import numpy as np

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
    return _from_dict(
        groups | ({} if logliks is None else {"log_likelihood": {"answers": logliks}}), coords=coords, dims=dims
    )


def plot(kind: Plot, labelled: Mapping[str, Floats], diverging: Bools) -> Any:
    """The Matplotlib figure."""
    arviz = _arviz()
    options: Any
    plain = {label.replace("$", r"\$").replace("/", "\N{DIVISION SLASH}"): draws for label, draws in labelled.items()}
    data, count = _from_dict({"posterior": plain, "sample_stats": {"diverging": diverging}}), len(labelled)
    rows = -(-count // 4)
    columns = -(-count // rows)
    size = {
        "trace": (11, 1.6 * count + 0.5),
        "density": (3.2 * columns, 2.3 * rows),
        "pair": (1.9 * count + 1, 1.8 * count + 1),
    }[kind]
    if _is_old():
        draw, options = {
            "trace": (arviz.plot_trace, {}),
            "density": (arviz.plot_posterior, {"hdi_prob": 0.95, "grid": (rows, columns), "textsize": 10}),
            "pair": (arviz.plot_pair, {"divergences": True, "marginals": True, "scatter_kwargs": {"alpha": 0.2}}),
        }[kind]
        options |= {"figsize": size} | ({"textsize": 10} if kind == "pair" else {})
    else:
        draw, options = {
            "trace": (arviz.plot_trace_dist, {}),
            "density": (arviz.plot_dist, {"ci_prob": 0.95, "col_wrap": columns}),
            "pair": (arviz.plot_pair, {"visuals": {"divergence": True, "scatter": {"alpha": 0.2, "size": 4}}}),
        }[kind]
        options |= {"figure_kwargs": {"figsize": size}}
    with arviz.rc_context({"plot.max_subplots": None}):
        drawn = draw(data, backend="matplotlib", **options)
    figure = np.ravel(drawn)[0].figure if _is_old() else drawn.viz["figure"].item()
    figure.set_layout_engine("constrained")
    return figure


def _arviz() -> Any:
    return import_module("arviz")


def _is_old() -> bool:
    return str(_arviz().__version__).startswith("0.")


def _from_dict(groups: Mapping[str, Any], **names: Any) -> Any:
    return _arviz().from_dict(**groups, **names) if _is_old() else _arviz().from_dict(groups, **names)
