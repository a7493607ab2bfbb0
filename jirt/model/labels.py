"""Each parameter's one label, and its slot in the flat vectors.

A vector lists each item's row (slope, then the family's parameters, padded to one width), then the trajectory's
coefficients, SDs and correlations. NaN marks a value that is not given.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from jirt.errors import ModelError, listing, suggestion
from jirt.items.family import Family, Form
from jirt.model.categories import CUT_KINDS
from jirt.model.encoding import Encoding
from jirt.model.structure import Group
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints
from jirt.numerics.intervals import Limits


class Labels:
    def __init__(self, encoding: Encoding, correlated: bool) -> None:
        self.structure = structure = encoding.structure
        self.items, self._table_order = encoding.items, np.array(encoding.table_order)
        self.width = 1 + max(group.width for group in structure.groups)
        self.levels = encoding.levels
        self.names = self._item_names([group.family for group in structure.groups])
        self.sizes: Ints = np.array([bool(name) for name in self.names]).reshape(-1, self.width).sum(1) - 1
        self.categories: Ints = np.array([len(levels) for levels in encoding.levels])
        self.edge = len(self.names)  # where the trajectory's slots begin

        parameters = structure.path.names
        random = [parameters[k] for k in structure.random]
        self.pairs = [(i, j) for i in range(len(random) * correlated) for j in range(i)]
        for name, design in zip(parameters, encoding.designs, strict=True):
            self.names += [f"{name}.{column}" for column in ("mean", *design.columns)]
        self.names += [f"{name}.sd" for name in random]
        self.names += [f"corr[{random[j]},{random[i]}]" for i, j in self.pairs]
        self.means: Ints = self.edge + np.searchsorted(structure.owners, np.arange(len(parameters)))
        self.sds: Ints = self.edge + len(structure.owners) + np.arange(len(random))
        self.correlations: Ints = np.arange(self.sds[-1] + 1, len(self.names))
        self.log_means: Ints = self.means[np.array(structure.logs)]
        self.exists: Bools = np.ones(len(self.names), bool)
        self.item_rows(self.exists)[:] = np.arange(self.width) <= self.sizes[:, None]

    def _item_names(self, families: list[Family]) -> list[str]:
        names = []
        for group, family in zip(self.structure.groups, families, strict=True):
            for item, levels in zip(self.items[group.rows], self.levels[group.rows], strict=True):
                own = family.labels(item, levels)
                names += [f"a[{item}]", *own, *[""] * (self.width - 1 - len(own))]
        return names

    def names_in(self, form: Form) -> list[str]:
        return (
            self._item_names([group.family.in_form(form) for group in self.structure.groups]) + self.names[self.edge :]
        )

    @cached_property
    def kinds(self) -> AnyArray:
        """By slot, what comes before the bracket in an item's label."""
        return np.array(
            [name.partition("[")[0] for name in self.names[: self.edge]] + [""] * len(self.names[self.edge :])
        )

    def of_kind(self, *kinds: str) -> Bools:
        return np.logical_or.reduce([self.kinds == kind for kind in kinds])

    @cached_property
    def cuts(self) -> Bools:
        return self.of_kind(*CUT_KINDS)

    @cached_property
    def slopes(self) -> Ints:
        return np.arange(0, self.edge, self.width)

    @cached_property
    def domain(self) -> Limits:
        """The values that each parameter can have in any model."""
        chances = self.of_kind("c", "d")
        lower, upper = np.where(chances, 0, -np.inf), np.where(chances, 1, np.inf)
        lower[self.sds] = lower[self.log_means] = 0
        lower[self.correlations], upper[self.correlations] = -1, 1
        return Limits(lower, upper, np.zeros(len(lower), bool))

    def nothing(self) -> Floats:
        return np.full(len(self.names), np.nan)

    def item_rows(self, vector: AnyArray) -> AnyArray:
        """Any leading axes are a batch."""
        return vector[..., : self.edge].reshape(*vector.shape[:-1], -1, self.width)

    def by_family(self, slopes: AnyArray, params_of: Callable[[Group], AnyArray]) -> AnyArray:
        """Items' rows with these slopes, and each group's parameters from `params_of`."""
        xp, parts = slopes.__array_namespace__(), []
        for group in self.structure.groups:
            own = group.slopes(slopes)
            padding = xp.zeros((*own.shape[:-1], self.width - 1 - group.width))
            parts.append(xp.concatenate([own, params_of(group), padding], axis=-1))
        return xp.concatenate(parts, axis=-2)

    def converted(self, rows: AnyArray, form: Form, back: bool = False) -> AnyArray:
        """Items' reported values in another form, or `back` from it."""

        def params_of(group: Group) -> AnyArray:
            old, new = (group.family, group.family.in_form(form))[:: -1 if back else 1]
            slope, params = group.slopes(rows), group.params(rows)
            return params if old == new else new.report(old.from_report(params, slope), slope, 0)

        return self.by_family(rows, params_of)

    def subject_means(self, coefficients: Floats, design: Floats) -> Floats:
        """[parameter, subject]"""
        return np.stack(self.structure.means(coefficients[:, None], design))

    @cached_property
    def shown(self) -> Ints:
        """The slots in the order that users see: the trajectory by parameter, then the items."""
        owners = [*self.structure.owners, *self.structure.random, *[len(self.means)] * len(self.pairs)]
        items = self._table_order[:, None] * self.width + np.arange(self.width)
        slots = np.concatenate([self.edge + np.argsort(owners, kind="stable"), items.ravel()])
        return slots[self.exists[slots]]

    @cached_property
    def slots(self) -> dict[str, int]:
        return {self.names[slot]: slot for slot in self.shown.tolist()}

    def named(self, chosen: Bools) -> list[str]:
        return [self.names[slot] for slot in self.shown[chosen[self.shown]]]

    def vector(self, values: Mapping[str, float], role: str, skipped: Bools | None = None) -> Floats:
        """Values by slot. A bare key such as "a" fills those of its kind that have no value and are not `skipped`."""
        vector = self.nothing()
        for key, value in sorted(values.items(), key=lambda entry: entry[0] not in self.slots):
            if key in self.slots:
                vector[self.slots[key]] = value
                continue
            kind = np.array([name.startswith(f"{key}[") for name in self.names]) & self.exists
            if not kind.any():
                hint = "Correlations need correlated=True. " * (key.startswith("corr") and not self.pairs)
                item = key.partition("[")[2].removesuffix("]")
                if key.startswith("a[") and item not in self.items:
                    hint = f'The data have no answers to an item "{item}"; if so, leave its labels out of {role}. '
                raise ModelError(
                    f'{role} names "{key}", which is no parameter here. {hint}{suggestion(key, self.slots, "labels")}'
                )
            vector[kind & np.isnan(vector) & (True if skipped is None else ~skipped)] = value
        return vector

    def check(self, vector: Floats, role: str) -> None:
        """Refuse values that no model can have."""
        if np.isnan(vector).all():
            return
        chances = np.flatnonzero(self.of_kind("c", "d"))
        rules = [
            (self.sds, vector[self.sds] < 0, "An SD cannot be negative."),
            (self.log_means, vector[self.log_means] <= 0, "With log=True it must be positive, on the natural scale."),
            (self.correlations, np.abs(vector[self.correlations]) > 1, "A correlation lies between -1 and 1."),
            (chances, np.abs(vector[chances] - 0.5) > 0.5, "An asymptote lies between 0 and 1."),
        ]
        for slots, wrong, rule in rules:
            for slot in slots[wrong]:
                raise ModelError(f'{role} gives "{self.names[slot]}" the value {vector[slot]:g}. {rule}')
        rows = self.item_rows(vector)
        forced = self.directions(vector)
        for j in np.flatnonzero(np.isnan(forced) | ((forced != 0) & (forced * rows[:, 0] <= 0))):
            own = [
                f"{self.names[j * self.width + k]} = {value:g}"
                for k, value in enumerate(rows[j])
                if not np.isnan(value)
            ]
            raise ModelError(
                f'With {role}, item "{self.items[j]}" has {listing(own, 12)}, which is out of order. '
                "Cut-offs b must rise if the slope is positive and fall if it is negative; intercepts must fall; "
                "c must be below d, and below 1."
            )

    def directions(self, vector: Floats) -> Floats:
        """The sign that the other given values force on each slope, or 0."""
        rows = self.item_rows(vector)
        return np.concatenate([group.family.directions(group.params(rows)) for group in self.structure.groups])
