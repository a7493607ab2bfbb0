"""A study with one subject, counted, for each pattern of answers."""

from dataclasses import replace

import numpy as np

from jirt.data.patterns import distinct, patterns
from jirt.model.problem import Problem

_MANY_SUBJECTS, _FIRST_ROWS = 20_000, 4000  # for patterns to be worth finding; rows that show if there are any


def collapsed(problem: Problem) -> Problem:
    """The problem itself, unless this at least halves the work."""
    study, subjects = problem.study, len(problem.weights)
    is_plain = problem.can_share_nodes and len(study.subject) == subjects and not problem.data.is_sampled
    if not is_plain or subjects < _MANY_SUBJECTS or patterns(study, slice(_FIRST_ROWS)).max() > 0.98 * _FIRST_ROWS:
        return problem
    _, firsts, counts = distinct(study)
    if 2 * len(counts) > subjects:
        return problem
    data = problem.data.of_subjects(np.bincount(firsts, minlength=subjects) > 0)
    own = problem.with_data(replace(data, weights=counts[np.argsort(firsts)]))
    return replace(own, middle=problem.mean_design, requested=problem.requested)
