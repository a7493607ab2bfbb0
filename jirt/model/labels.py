"""Each parameter's one label, and its slot in the flat vectors.

A vector lists each item's row (a slope for each trait, then the family's parameters, padded to one width), then the
trajectory's coefficients, SDs, correlations, SDs from visit to visit, and networks' values.
NaN marks a value that is not given.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from jirt.errors import ModelError, listing, suggestion
from jirt.items.family import Family, Form, ItemParameter, Role
from jirt.latent.network import Net
from jirt.model.encoding import Encoding
from jirt.model.structure import Group
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints
from jirt.numerics.intervals import Limits

_SLOPE = ItemParameter(role="slope")


class Labels:
    def __init__(self, encoding: Encoding) -> None:
        self.structure = structure = encoding.structure
        self.items, self.traits, self._table_order = (
            encoding.items,
            encoding.latent.names,
            np.array(encoding.table_order),
        )
        self.dimensions, self.tail = structure.dimensions, structure.tail
        self.width = self.dimensions + max(group.width for group in structure.groups)
        self.levels, self.families, (self.centres, self.units) = encoding.levels, encoding.families, encoding.scales
        self.loads: Bools = np.concatenate([group.loads for group in structure.groups])  # [item, trait]
        self.names = self._item_names([group.family for group in structure.groups])
        self.categories: Ints = np.array([len(levels) for levels in encoding.levels])
        self.edge = len(self.names)  # where the trajectory's slots begin

        parameters = structure.path.names
        random = [parameters[k] for k in structure.random]
        self.pairs = structure.pairs
        for name, design in zip(parameters, encoding.designs, strict=True):
            self.names += [f"{name}.{column}" for column in ("mean", *design.columns)]
        self.names += [f"{name}.sd" for name in random]
        self.names += [
            "corr[{},{}]".format(*sorted((random[i] for i in pair), key=parameters.index)) for pair in self.pairs
        ]
        self.means: Ints = self.edge + np.searchsorted(structure.owners, np.arange(len(parameters)))
        self.sds: Ints = self.edge + len(structure.owners) + np.arange(len(random))
        self.correlations: Ints = np.arange(self.sds[-1] + 1, len(self.names))
        self.occasions: Ints = len(self.names) + np.arange(len(structure.occasions))
        self.names += [f"{self.traits[k]}.occasion.sd" if self.traits else "occasion.sd" for k in structure.occasions]
        self.weights: Ints = len(self.names) + np.arange(sum(net.size for net in structure.path.networks))
        self.names += [label for net in structure.path.networks for label in net.labels()]
        self.log_means: Ints = self.means[np.array(structure.logs)]
        self.exists: Bools = np.array([bool(name) for name in self.names])
        self.sizes: Ints = self.item_rows(self.exists)[:, self.dimensions :].sum(1)
        item, trait = np.nonzero(self.loads)
        self.slopes: Ints = item * self.width + trait
        self.leads: Ints = np.arange(0, self.edge, self.width) + self.loads.argmax(1)  # each item's first slope

    def _item_names(self, families: list[Family]) -> list[str]:
        names, ends = [], [f",{trait}]" for trait in self.traits] or ["]"]
        for group, family in zip(self.structure.groups, families, strict=True):
            for run in group.runs:
                own_ends = [end * (trait in run.traits) for trait, end in enumerate(ends)]
                for item, levels in zip(self.items[run.start : run.stop], self.levels[run.start :], strict=False):
                    own = [end and f"a[{item}{end}" for end in own_ends] + family.labels(item, levels)
                    names += own + [""] * (self.width - len(own))
        return names

    def names_in(self, form: Form) -> list[str]:
        return self._item_names([_in_form(group, form) for group in self.structure.groups]) + self.names[self.edge :]

    @cached_property
    def kinds(self) -> AnyArray:
        """By slot, what comes before the bracket in an item's label."""
        return np.array(
            [name.partition("[")[0] for name in self.names[: self.edge]] + [""] * len(self.names[self.edge :])
        )

    @cached_property
    def declared(self) -> list[tuple[ItemParameter, Ints]]:
        """Each kind of parameter of each group of items, with its slots."""
        found = [(_SLOPE, self.slopes)]
        for group in self.structure.groups:
            first = group.start * self.width
            own = self.kinds[first : group.stop * self.width]
            found += [(one, first + np.flatnonzero(own == kind)) for kind, one in group.family.kinds.items()]
        return found

    def of_role(self, *roles: Role) -> Bools:
        chosen = np.zeros(len(self.names), bool)
        for one, slots in self.declared:
            chosen[slots] = one.role in roles
        return chosen

    @cached_property
    def every_slope(self) -> Bools:
        """The items' own, and those of nominal items' categories."""
        if not self.is_ordered.all():
            return self.of_role("slope")
        chosen = np.zeros(len(self.names), bool)
        chosen[self.slopes] = True
        return chosen

    @cached_property
    def cuts(self) -> Bools:
        return self.of_role("cut")

    @cached_property
    def locations(self) -> Bools:
        return self.of_role("cut", "location")

    @cached_property
    def difficulties(self) -> Bools:
        """The locations that are on the trait's scale."""
        return self.kinds == "b"

    @cached_property
    def is_ordered(self) -> Bools:
        """By item."""
        return np.concatenate([np.full(g.stop - g.start, g.family.is_ordered) for g in self.structure.groups])

    @cached_property
    def domain(self) -> Limits:
        """The values that each parameter can have in any model."""
        lower, upper = np.full(len(self.names), -np.inf), np.full(len(self.names), np.inf)
        for one, slots in self.declared:
            lower[slots], upper[slots] = one.lower, one.upper
        lower[self.sds] = lower[self.occasions] = lower[self.log_means] = 0
        lower[self.correlations], upper[self.correlations] = -1, 1
        return Limits(lower, upper, np.zeros(len(lower), bool))

    def constants(self, group: Group) -> Floats:
        """[item, constant]"""
        if not group.family.constants:
            return np.empty((group.stop - group.start, 0))
        return np.array([family.constants for family in self.families[group.rows]], float)

    def of_trait(self, trait: int) -> Bools:
        """By slot, the slopes on a trait, and the other parameters of the items that load on it."""
        chosen = np.zeros(len(self.names), bool)
        rows = self.item_rows(chosen)
        rows[:, trait] = self.loads[:, trait]
        rows[:, self.dimensions :] = self.loads[:, trait, None]
        return chosen & self.exists

    def item_slopes(self, vector: AnyArray) -> AnyArray:
        """[..., item, trait]"""
        return self.item_rows(vector)[..., : self.dimensions]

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
            padding = xp.zeros((*own.shape[:-1], self.width - self.dimensions - group.width))
            parts.append(xp.concatenate([own, params_of(group), padding], axis=-1))
        return xp.concatenate(parts, axis=-2)

    def converted(self, rows: AnyArray, form: Form, back: bool = False) -> AnyArray:
        """Items' reported values in another form, or `back` from it."""

        def params_of(group: Group) -> AnyArray:
            old, new = (group.family, _in_form(group, form))[:: -1 if back else 1]
            slope, params = group.summed(rows), group.params(rows)
            return params if old == new else new.report(old.from_report(params, slope, 0), slope, 0)

        return self.by_family(rows, params_of)

    def subject_means(self, coefficients: Floats, design: Floats) -> Floats:
        """[parameter, subject]"""
        return np.stack(self.structure.means(coefficients[:, None], design))

    @cached_property
    def shown(self) -> Ints:
        """The slots in the order that users see: the trajectory by parameter, then the items. No weights."""
        owners = [
            *self.structure.owners,
            *self.structure.random,
            *[len(self.means)] * (len(self.pairs) + len(self.occasions)),
        ]
        items = self._table_order[:, None] * self.width + np.arange(self.width)
        slots = np.concatenate([self.edge + np.argsort(owners, kind="stable"), items.ravel()])
        return slots[self.exists[slots]]

    @cached_property
    def every(self) -> Ints:
        return np.append(self.shown, self.weights)

    @cached_property
    def slots(self) -> dict[str, int]:
        return {self.names[slot]: slot for slot in self.every.tolist()}

    @cached_property
    def by_network(self) -> list[tuple[Net, Ints]]:
        networks = self.structure.path.networks
        return list(zip(networks, np.split(self.weights, np.cumsum([net.size for net in networks])), strict=False))

    def named(self, chosen: Bools) -> list[str]:
        return [self.names[slot] for slot in self.every[chosen[self.every]]]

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
                hint += "It needs occasion=True. " * (key.endswith("occasion.sd") and not len(self.occasions))
                inside = key.partition("[")[2].removesuffix("]")
                item = inside if inside in self.items or not self.traits else inside.rpartition(",")[0]
                if key.startswith("a[") and item not in self.items:
                    hint = f'The data have no answers to an item "{item}"; if so, leave its labels out of {role}. '
                elif key.startswith("b[") and any(group.is_crossed for group in self.structure.groups):
                    hint = "An item with several slopes has intercepts in place of b. "
                raise ModelError(
                    f'{role} names "{key}", which is no parameter here. {hint}{suggestion(key, self.slots, "labels")}'
                )
            vector[kind & np.isnan(vector) & (True if skipped is None else ~skipped)] = value
        return vector

    def check(self, vector: Floats, role: str) -> None:
        """Refuse values that no model can have."""
        if np.isnan(vector).all():
            return
        rules = [
            (self.sds, vector[self.sds] < 0, "An SD cannot be negative."),
            (self.occasions, vector[self.occasions] < 0, "An SD cannot be negative."),
            (self.log_means, vector[self.log_means] <= 0, "With log=True it must be positive, on the natural scale."),
            (self.correlations, np.abs(vector[self.correlations]) > 1, "A correlation lies between -1 and 1."),
        ]
        for one, slots in self.declared:
            values, ends = vector[slots], [end for end in (one.lower, one.upper) if abs(end) < np.inf]
            if len(ends) == 2:
                rules.append(
                    (slots, (values < ends[0]) | (values > ends[1]), "It lies between {:g} and {:g}.".format(*ends))
                )
            elif ends:
                side = "above" if one.lower in ends else "below"
                rules.append((slots, (values <= one.lower) | (values >= one.upper), f"It must be {side} {ends[0]:g}."))
        if not self.is_ordered.all():
            others = np.setdiff1d(np.flatnonzero(self.every_slope & ~np.isnan(vector)), self.slopes)
            leads = self.leads[others // self.width]
            rules.append((leads, vector[leads] == 0, "The other categories' slopes are multiples of it: use 1e-6."))
        for slots, wrong, rule in rules:
            for slot in slots[wrong]:
                raise ModelError(f'{role} gives "{self.names[slot]}" the value {vector[slot]:g}. {rule}')
        rows = self.item_rows(vector)
        if np.isnan(rows).all():
            return
        forced = self.directions(vector)
        for j in np.flatnonzero(np.isnan(forced) | ((forced != 0) & (forced * vector[self.leads] <= 0))):
            own = [
                f"{self.names[j * self.width + k]} = {value:g}"
                for k, value in enumerate(rows[j])
                if not np.isnan(value) and self.exists[j * self.width + k]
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


def _in_form(group: Group, form: Form) -> Family:
    return group.family if group.is_crossed else group.family.in_form(form)
