"""Each subject's trait and parameters, given their answers."""

import numpy as np
import pandas as pd

from jirt.data.table import Data, require_data
from jirt.errors import DataError, listing
from jirt.likelihood.marginal import Marginal
from jirt.model.problem import Problem


def with_new_data(problem: Problem, data: Data) -> Problem:
    require_data(data)
    known = set(problem.data.items)
    if unknown := [item for item in data.items if item not in known]:
        raise DataError(
            f"The fit has no item {listing(unknown)}; its items are {listing(problem.encoding.items)}. "
            "Rename them, or leave them out with items= or exclude=."
        )
    return problem.with_data(data)


def trait_table(problem: Problem, result: Marginal) -> pd.DataFrame:
    mean, sd = result.traits[:, 0]
    return beside(problem.data.visit_keys(), {"trait": mean, "se": sd})


def effect_table(problem: Problem, result: Marginal) -> pd.DataFrame:
    moments, names = result.by_subject("parameters"), problem.structure.path.names
    columns = {names[k] + end: moments[m, k] for k in problem.structure.random for m, end in enumerate(["", "_se"])}
    return beside(problem.data.subject_keys(), columns)


def beside(keys: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.concat([keys, pd.DataFrame(columns, index=keys.index)], axis=1)
