"""A scikit-learn transformer from answers to traits. It needs the extra `jirt[sklearn]`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import jirt
from jirt.data.coding import Levels
from jirt.data.source import array_names, load
from jirt.errors import DataError
from jirt.numerics.arrays import Floats


class TraitTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Each row is a subject at one sitting and each column an item, with NaN for no answer. `fit_` is the `jirt.Fit`.

    Args:
        model: by default `jirt.Model()`.
        method: of scoring: "eap", "map" or "wle".
        se: whether to give each trait's standard error too.
        levels, missing, reverse: as in `jirt.read`.
    """

    def __init__(
        self,
        model: jirt.Model | None = None,
        *,
        method: Any = "eap",
        se: bool = False,
        levels: Any = None,
        missing: Any = None,
        reverse: Any = None,
    ) -> None:
        self.model, self.method, self.se = model, method, se
        self.levels, self.missing, self.reverse = levels, missing, reverse

    def fit(self, X: Any, y: Any = None) -> Self:
        data = jirt.read(self._table(X, reset=True), levels=self.levels, missing=self.missing, reverse=self.reverse)
        self.fit_ = jirt.fit(self.model or jirt.Model(), data)
        return self

    def transform(self, X: Any) -> Floats:
        """A category that the training rows lacked counts as the nearest that they had, or as no answer if the
        categories have no order.
        """
        check_is_fitted(self)
        table, labels = self._table(X, reset=False), self.fit_._labels
        declared = dict(zip(self.fit_.data.items, self.fit_.data.levels, strict=True))
        for item, levels, is_ordered in zip(labels.items, labels.levels, labels.is_ordered, strict=True):
            if levels and len(others := set(table[item].dropna().unique()) - set(levels)):
                table[item] = (
                    table[item]
                    .astype(object)
                    .replace(self._stand_ins(item, others, levels, declared[item], is_ordered))
                )
        return self.fit_.scores(table, self.method)[list(self.get_feature_names_out())].to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        pairs = [(name, f"{name}_se") for name in self.fit_._labels.traits] or [("trait", "se")]
        return np.array([name for pair in pairs for name in pair[: 1 + self.se]], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        if np.ndim(X) != 2:
            raise DataError("X needs two dimensions: a row a subject, and a column an item.")
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = list(getattr(self, "feature_names_in_", array_names(self.n_features_in_)))
        table = X if isinstance(X, pd.DataFrame) else load(X if issparse(X) else np.asarray(X))
        return table.set_axis([name.strip() for name in names], axis=1).reset_index(drop=True)

    def _stand_ins(self, item: str, others: set[Any], levels: Levels, declared: Levels, is_ordered: bool) -> Any:
        absent = self.fit_.data.recipe.missing or ()
        others = others - set(absent.get(item, ()) if isinstance(absent, dict) else absent)  # type: ignore[arg-type]
        if item in self.fit_.data.declared:
            place: Any = {level: k for k, level in enumerate(declared)}
        else:  # anything further off, or a first negative number, is likelier to be a stray code
            low, high = (int(end(np.array(levels, float))) for end in (min, max))
            place = {one: one for one in (*levels, *range(low - (low != 0), high + 2))}
        found = {
            one: min(levels, key=lambda level: abs(place[level] - place[one])) if is_ordered else np.nan
            for one in others & place.keys()
        }
        for one, other in found.items():
            warnings.warn(f'No training row has {one} in item "{item}", so it counts as {other}.', stacklevel=2)
        return found
