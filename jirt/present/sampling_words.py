"""A sample in words: how it was drawn, and why it may not be trusted."""

import numpy as np
import pandas as pd

from jirt.errors import counted, listing
from jirt.numerics.arrays import Floats
from jirt.present.words import data_notes, rounded_up
from jirt.sampling.chains import DEEPEST
from jirt.sampling.run import Sample

_LARGEST_RHAT, _FEWEST_DRAWS = 1.01, 400


def sampler(sample: Sample) -> str:
    chains, warmup, draws, seed, acceptance = sample.plan
    return (
        f"NUTS, {counted(chains, 'chain')} of {draws:,} draws after {warmup:,} of warm-up; target_accept "
        f"{acceptance:g}, seed {seed}"
    )


def effects(sample: Sample) -> str:
    if sample.grid is None:
        return "sampled with the parameters"
    return f"integrated out on {sample.grid}, to within {rounded_up(sample.grid_error)} in the log density"


def mixing(sample: Sample, summary: pd.DataFrame) -> str:
    bulk, tail = summary["ess_bulk"].min(), summary["ess_tail"].min()
    return (
        f"R-hat at most {summary['rhat'].max():.3f}; effective draws at least {bulk:,.0f} in the bulk and {tail:,.0f} "
        f"in the tails; {counted(sample.stats['diverging'].sum(), 'divergence')}"
    )


def failures(sample: Sample, summary: pd.DataFrame, slopes: Floats) -> list[str]:
    """`summary` has the free parameters, and `slopes` is [chain, draw, item, trait]."""
    said, plan = [], sample.plan
    labels = sample.shape.space.labels
    at_mode = sample.mode.point.marginal.values.items[:, : labels.dimensions] / labels.units[:, None] ** 2
    turned = (np.einsum("cdjt,jt->cdt", slopes, at_mode) < 0).any(-1)
    if turned.mean() > 0.005:
        chains = np.flatnonzero(turned.mean(1) > 0.005) + 1
        said.append(
            f"In {turned.mean():.0%} of the draws (chain{'s' * (len(chains) > 1)} {listing(chains)}) a trait runs "
            "the other way. Changing the signs of the trait and the slopes together fits as well, and summaries mix "
            "the two mirror images. Give the slope of a reliable item a positive prior, such as LogNormal(0, 1)."
        )
    if count := int(sample.stats["diverging"].sum()):
        said.append(
            f"{count:,} of {plan.chains * plan.draws:,} transitions diverged, so the chains may have missed a sharply "
            "curved part of the posterior. Try a higher target_accept, such as 0.99, or narrower "
            "priors where the data say little; a pair plot shows where it happened."
        )
    apart = summary["rhat"].fillna(np.inf).loc[lambda rhat: rhat > _LARGEST_RHAT].sort_values(ascending=False)
    # Among hundreds of parameters, a few pass the limit by chance.
    if len(apart) > len(summary) // 200 or (apart > 1.03).any():
        advice = "If they stay apart, the posterior has several modes: narrower priors can pick one."
        said.append(
            f"The {'chains' if plan.chains > 1 else 'halves of the chain'} disagree on {listing(apart.index)}: R-hat "
            f"reaches {apart.iloc[0]:.3f}, and should be under {_LARGEST_RHAT}. Plot the traces, and ask for more "
            f"warmup and draws. {advice}"
        )
    few = summary[["ess_bulk", "ess_tail"]].min(axis=1).loc[lambda ess: ess < _FEWEST_DRAWS].sort_values()
    if len(few):
        said.append(
            f"The chains moved slowly through {listing(few.index)}: as few as {few.iloc[0]:.0f} effective draws, where "
            f"{_FEWEST_DRAWS} are needed for reliable means and intervals. Ask for more draws."
        )
    return said


def cautions(sample: Sample, slopes: Floats) -> list[str]:
    """`slopes` is [draw, item]."""
    labels = sample.shape.space.labels
    deepest = (sample.stats["tree_depth"] >= DEEPEST).mean()
    said = [
        f"{deepest:.0%} of the transitions stopped at the longest path allowed, which costs time but not accuracy. "
        "Some parameters are barely identified: narrower priors would help."
    ] * bool(deepest > 0.05)
    has_ratio = labels.item_rows(labels.difficulties & sample.shape.prior.weak).any(1)
    if unsure := np.flatnonzero(has_ratio & (np.abs((slopes > 0).mean(0) - 0.5) < 0.499)).tolist():
        said.append(
            f"The slopes of {listing(labels.items[j] for j in unsure)} may be 0, so the means and SDs of their b, "
            "which is -intercept / a, say nothing. Read their quantiles, or the intercept form."
        )
    return [*said, *sample.mode.notes, *data_notes(sample.mode.point.objective.problem)]
