"""Draws as ArviZ holds and plots them. ArviZ 1 changed both; Python 3.11 can only have the version before."""

from collections.abc import Mapping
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
    import arviz

    plain = {label.replace("$", r"\$").replace("/", "\N{DIVISION SLASH}"): draws for label, draws in labelled.items()}
    data, count = _from_dict({"posterior": plain, "sample_stats": {"diverging": diverging}}), len(labelled)
    columns = min(count, 4)
    size = {
        "trace": (11, 1.6 * count + 0.5),
        "density": (3.2 * columns, 2.3 * -(-count // columns)),
        "pair": (1.9 * count + 1, 1.8 * count + 1),
    }[kind]
    with arviz.rc_context({"plot.max_subplots": None}):
        if _is_old():
            options = {
                "trace": {},
                "density": {"hdi_prob": 0.95, "grid": (-(-count // columns), columns), "textsize": 10},
                "pair": {"divergences": True, "marginals": True, "textsize": 10, "scatter_kwargs": {"alpha": 0.2}},
            }[kind]
            draw = {"trace": arviz.plot_trace, "density": arviz.plot_posterior, "pair": arviz.plot_pair}[kind]
            figure = np.ravel(draw(data, figsize=size, backend="matplotlib", **options))[0].figure
        else:
            options = {
                "trace": {},
                "density": {"ci_prob": 0.95, "col_wrap": columns},
                "pair": {"visuals": {"divergence": True, "scatter": {"alpha": 0.2, "size": 4}}},
            }[kind]
            draw = {"trace": arviz.plot_trace_dist, "density": arviz.plot_dist, "pair": arviz.plot_pair}[kind]
            figure = draw(data, backend="matplotlib", figure_kwargs={"figsize": size}, **options).viz["figure"].item()
    figure.set_layout_engine("constrained")
    return figure


def _is_old() -> bool:
    import arviz

    return str(arviz.__version__).startswith("0.")


def _from_dict(groups: Mapping[str, Any], **names: Any) -> Any:
    import arviz

    return arviz.from_dict(**groups, **names) if _is_old() else arviz.from_dict(groups, **names)
