"""Single subjects: their answers, and how usual those are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jirt.analysis.simulate import answered
from jirt.checks.answers import probabilities, tables_for
from jirt.checks.case import Case
from jirt.data.names import labelled
from jirt.model.problem import Problem
from jirt.numerics.arrays import Floats, Ints

_ANSWERS, _SUBJECTS, _MOST_STUDIES = 4_000_000, (600, 4000), 40  # that are simulated
UNUSUAL = 0.01


def person_table(case: Case, seed: int) -> pd.DataFrame:
    """lz (Drasgow, Levine and Williams 1985) is not standard normal at an estimated trait. So its p-value is its rank
    among simulated subjects, who are scored in the same way.
    """
    count = int(np.clip(_ANSWERS * case.given.n_subjects // case.given.n_answers, *_SUBJECTS))
    random, design = case.random(seed, "persons"), case.thinned(2 * count).problem
    studies = range(min(-(-count // len(design.weights)), _MOST_STUDIES))
    usual = np.concatenate([_lz(case, design.with_data(answered(design, case.values, random))) for _ in studies])
    usual, lz = np.sort(usual[np.isfinite(usual)]), _lz(case, case.given)
    p = np.where(np.isnan(lz), np.nan, (1 + np.searchsorted(usual, lz + 1e-6)) / (1 + len(usual)))
    columns = {"n": case.given.answers_by_subject.astype(int), "lz": lz, "p": p, "flagged": p <= UNUSUAL}
    return labelled(case.given.data.subject_keys(), columns)


@np.errstate(invalid="ignore")
def _lz(case: Case, problem: Problem) -> Floats:
    """The log-probability of a subject's answers at their EAP scores, in SDs from its mean."""
    study, values, items = problem.study, case.values, np.arange(len(case.labels.items))
    traits = case.moments_of(replace(problem, middle=case.frozen.middle)).traits[0]
    tables, sums = tables_for(problem, values, items, traits), np.zeros((2, len(study.subject)))
    for j, table, own in zip(items, tables, probabilities(problem, values, items, traits, tails=False), strict=True):
        mean, variance = table.at(table.log_probability, case.slopes[j] @ traits)
        sums += np.where(study.answers[j] >= 0, [own - mean, variance], 0)
    excess, variance = (np.bincount(study.subject, one) for one in sums)
    return excess / np.sqrt(variance)


def observed_table(case: Case, items: Ints, is_total: bool) -> pd.DataFrame:
    """Each answer; or the total, at the visits that have all of its answers."""
    data, scores = case.problem.data, np.stack([case.scored(j) for j in items])
    keys = data.visits[[*data.id, data.time]]
    if is_total:
        return labelled(keys, {"observed": scores.sum(0)}).dropna(subset="observed")
    parts = [
        labelled(keys, {"item": name, "observed": own}) for name, own in zip(case.names(items), scores, strict=True)
    ]
    return pd.concat(parts).dropna(subset="observed")
