"""Subjects at one sitting who gave the same answers and have the same covariates."""

import numpy as np
import pandas as pd

from jirt.data.blocks import Study
from jirt.numerics.arrays import Floats, Ints


def patterns(study: Study, rows: slice = slice(None)) -> Ints:
    """For these rows, a number that is equal where all else is. They are numbered as they first appear."""
    subject = study.subject[rows]
    numbers = study.measurements[:, rows], study.times[None, rows], study.covariates[:, rows], study.design[:, subject]
    key, size = np.zeros(len(subject), np.int64), 1
    varying = (pd.factorize(row)[0] for part in numbers for row in part if np.ptp(row))
    for codes in (*np.asarray(study.answers[:, rows]), *varying):
        if size * (count := int(codes.max()) + 2) > 1 << 62:
            key = pd.factorize(key)[0]
            size = int(key.max()) + 1
        key *= count
        key += codes
        size *= count
    return pd.factorize(key)[0]


def distinct(study: Study) -> tuple[Study, Ints, Floats]:
    """The first subject of each pattern: as a study and by number; and the weight that each stands for."""
    weights = np.ones(study.design.shape[1]) if study.weights is None else study.weights
    if len(study.subject) > len(weights):
        return study, np.arange(len(weights)), weights
    numbers = patterns(study)
    rows = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    by_row = study.times[rows], study.covariates[:, rows], study.design[:, study.subject[rows]]
    firsts = Study(study.answers[:, rows], study.measurements[:, rows], np.arange(len(rows)), *by_row)
    return firsts, study.subject[rows], np.bincount(numbers, weights[study.subject]).astype(float)
