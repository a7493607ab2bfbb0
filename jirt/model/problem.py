"""A model joined to data: checked, coded and identified, ready for any estimator."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from jirt.data.blocks import Layout, Sizes, Study, lay_out
from jirt.data.entries import Entries, by_visit, tally
from jirt.data.patterns import distinct
from jirt.data.slots import Shelf
from jirt.data.table import Data, require_data
from jirt.errors import ModelError, listing
from jirt.model.answers import SIZE_GROUPS
from jirt.model.encoding import Encoding, learn_encoding
from jirt.model.given import Given
from jirt.model.identify import Symmetry, anchor_pins, refuse_hidden_occasions, refuse_too_few_items, visible_sums
from jirt.model.keys import covered_cuts, resolved
from jirt.model.labels import Labels
from jirt.model.model import Model, require_model
from jirt.model.networks import first_weights, penalties, standardise_inner, trainable
from jirt.model.pattern import refuse_loose_pattern
from jirt.model.placing import block_sizes, usual_place
from jirt.model.prior import Prior
from jirt.model.probe import ACCURATE, ROUGH, Course, Follow, Typical, follow, typical_parameters
from jirt.model.space import Networks, Space
from jirt.model.structure import Structure, Values
from jirt.model.weak import weak_priors
from jirt.numerics.arrays import AnyArray, Bools, Floats, Ints
from jirt.numerics.devices import Place, requested


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    data: Data
    encoding: Encoding
    labels: Labels
    study: Study
    rotation: Floats | None = None  # by slot, the slopes that pin an explored model's rotation
    trained: Networks | None = None  # in place of the networks' first values
    step_tolerance: float = 0.0  # for which the study's mesh was made
    middle: Floats | None = None  # in place of the study's mean covariates
    requested: Place | None = field(default_factory=requested)
    _layouts: dict[bool, Layout] = field(default_factory=dict)

    @property
    def structure(self) -> Structure:
        return self.encoding.structure

    @cached_property
    def weights(self) -> Floats:
        return np.ones(self.study.design.shape[1]) if self.study.weights is None else self.study.weights

    @cached_property
    def counts(self) -> AnyArray:
        """[item, category], with any weights."""
        categories = max(group.categories or SIZE_GROUPS for group in self.structure.groups)
        weights = None if self.study.weights is None else self.weights[self.study.subject]
        return tally(self.study.answers, categories, weights)

    @property
    def n_subjects(self) -> int:
        """With answers, and each as often as their weight says."""
        return round(float(self.weights @ (self.answers_by_subject > 0)))

    @property
    def n_answers(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def _answers_by_visit(self) -> Ints:
        return by_visit(self.study.answers)

    @cached_property
    def is_complete(self) -> bool:
        """Whether every visit has all its answers or none."""
        return not (self._answers_by_visit % len(self.study.answers)).any()

    @cached_property
    def measured(self) -> Bools:
        """[trait, row]: where an item of the trait was answered, or everywhere if none ever was."""
        if self.structure.dimensions == 1:
            seen = self._answers_by_visit[None] > 0
        else:
            seen = np.array([by_visit(self.study.answers[items]) > 0 for items in self.labels.loads.T])
        return seen | ~seen.any(1, keepdims=True)

    @cached_property
    def mean_design(self) -> Floats:
        return self.study.design.mean(1) if self.middle is None else self.middle

    @cached_property
    def answers_by_subject(self) -> AnyArray:
        return np.bincount(self.study.subject, self._answers_by_visit)

    @property
    def can_share_nodes(self) -> bool:
        """A grid costs by the items and not by the answers, so it does not suit a sparse design."""
        return self.encoding.latent.is_constant and not isinstance(self.study.answers, Entries)

    @cached_property
    def place(self) -> Place:
        return self.requested or usual_place(self.structure, self.study, self.can_share_nodes)

    def layout(self, grid: bool | None = None) -> Layout:
        """Blocks for a shared grid or for subjects' own nodes; by default, whichever is likelier to be needed."""
        if grid is None:
            grid = next(iter(self._layouts), self.can_share_nodes)
        if grid not in self._layouts:
            sizes, order = block_sizes(self.structure, self.place, grid), None
            if nets := self.structure.path.networks:  # blocks are the minibatches and the held-out subjects
                order = np.random.default_rng(nets[0].seed).permutation(self.study.design.shape[1])
                sizes = Sizes(0, int(np.clip(len(order) // 10, 8, 48)))
            self._layouts[grid] = lay_out(self.study, self.place, sizes, order, () if grid else self.shelves)
        return self._layouts[grid]

    @property
    def shelves(self) -> list[Shelf]:
        return [Shelf(*run[:2], not group.categories) for group in self.structure.groups for run in group.runs]

    def in_blocks_of(self, subjects: int) -> "Problem":
        """The same, with no more than about so many subjects in a block for their own nodes."""
        if max(block.times.shape[1] for block in self.layout(grid=False).blocks) <= subjects * len(self.place.ids):
            return self
        layout = lay_out(self.study, self.place, Sizes(0, max(subjects, 8)), None, self.shelves)
        return replace(self, _layouts={False: layout})

    @cached_property
    def patterns(self) -> tuple[Layout, Floats]:
        """Blocks for a shared grid with one subject for each that are alike, and how many each stands for."""
        study, _, counts = distinct(self.study)
        return lay_out(study, self.place, Sizes(block_sizes(self.structure, self.place, grid=True).cells)), counts

    def follow(self, linear: Floats, weights: Floats, tolerance: float = ACCURATE) -> Course:
        return follow(self.structure, self.study, self.layout(), linear, weights, tolerance)

    def subjects_at(self, values: Values, z: Floats) -> Floats:
        """[parameter, subject] at standard normal effects `z`, as logarithms where log=True."""
        latent = self.structure.unpack(values.latent)
        linear = self.labels.subject_means(latent.coefficients, self.study.design)
        linear[list(self.structure.random)] += latent.factor @ z
        return linear

    def with_data(self, data: Data) -> "Problem":
        """The same coding and labels, on another table."""
        return replace(
            self, data=data, study=self.encoding.study(data), step_tolerance=0.0, requested=requested(), _layouts={}
        )

    def with_study(self, **changes: Any) -> "Problem":
        return replace(self, study=self.study._replace(**changes), _layouts={})

    @cached_property
    def fixed(self) -> Floats:
        """By slot, what the families and the model's `fixed` hold."""
        labels, built_in = self.labels, self.labels.nothing()
        for group in self.structure.groups:
            if group.family.fixed_slope is not None:
                group.slopes(labels.item_rows(built_in))[group.loads] = group.family.fixed_slope
        fixed = labels.vector(self.model.fixed.for_items(self.data.items), "fixed", ~np.isnan(built_in))
        standardise_inner(labels, fixed)
        for slot, pair in zip(labels.correlations, labels.pairs, strict=True):
            if (fixed[labels.sds[list(pair)]] == 0).any() and np.isnan(fixed[slot]):
                fixed[slot] = 0  # what does not vary has no correlation to estimate
        return self._overlaid(built_in, fixed, "fixed", "its family")

    @property
    def needs_rotation(self) -> bool:
        """Whether the traits are explored, and nothing yet says how to turn them."""
        is_explored = isinstance(self.model.loadings, int) and self.rotation is None
        return is_explored and bool(np.isnan(self.fixed[self.labels.slopes]).all())

    def typical(self, given: Floats) -> Typical:
        """Rough means and units of the trajectory's parameters, keeping the `given` ones."""
        return typical_parameters(
            self.structure, self._follower(given), self.data, self.measured, self._known_means(given)
        )

    def _known_means(self, given: Floats) -> Floats:
        inits = [np.nan if p.init is None else p.init for p in self.encoding.latent.parameters]
        known, logs = filled(given[self.labels.means], np.array(inits)), np.array(self.structure.logs)
        known[logs] = np.log(known[logs])
        return known

    def _follower(self, given: Floats) -> Follow:
        weights = given[self.labels.weights]
        weights = filled(weights, self.networks.values) if np.isnan(weights).any() else weights
        return partial(self.follow, weights=weights, tolerance=ROUGH)

    @cached_property
    def networks(self) -> Networks:
        if self.trained is not None:
            return self.trained
        if not len(self.labels.weights):
            return Networks(np.zeros(0), np.zeros(0, bool))
        first = first_weights(self.labels, self.layout(), np.nan_to_num(self._known_means(self.fixed)))
        fixed = self.fixed[self.labels.weights]
        return Networks(filled(fixed, first), trainable(self.labels) & np.isnan(fixed))

    def space(self, typical: Typical, weak: bool = False) -> tuple[Space, Prior | None, list[str]]:
        """The space to estimate in, identified by the model's choice of scale; its prior; and what may surprise in it.

        With `weak`, parameters that have no prior get the weak one.
        """
        labels, notes = self.labels, []
        symmetry = Symmetry(labels, self.fixed, self.study, follower := self._follower(self.fixed), typical)
        symmetry.refuse_redundancy()
        pinned = filled(self.fixed, symmetry.pins() if self.model.scale == "auto" else anchor_pins(labels))
        labels.check(pinned, 'fixed and scale="anchor"')
        if np.isnan(self.fixed).sum() - np.isnan(pinned).sum() > symmetry.count:
            notes.append(
                'scale="anchor" restricts this model, since the course or the fixed values already set the origin or '
                'the unit of the trait. scale="auto" pins only what is needed.'
            )
        pinned = pinned if self.rotation is None else filled(pinned, self.rotation)
        pinned[labels.weights] = np.where(self.networks.free, np.nan, self.networks.values)
        if (seen := visible_sums(labels, pinned)) is not None:
            Symmetry(labels, pinned, self.study, follower, typical, seen).refuse_redundancy()
        prior = self._prior(pinned, weak)
        space = Space(labels, pinned, prior.limits if prior else None, self.networks)
        if isinstance(self.model.loadings, int) and space.is_confined[labels.slopes].any():
            raise ModelError(
                "The slopes of explored traits lie on both sides of 0, so their prior cannot have limits. Use one "
                "such as Normal(0, 2), or name each trait's items in loadings=."
            )
        for trait, main in enumerate(labels.sds[labels.structure.main_effects]):
            unit_moved = self.model.scale == "auto" and self.model.fixed and space.estimated[main]
            if unit_moved and labels.item_slopes(space.estimated)[:, trait].any():
                notes.append(
                    f"{labels.names[main]} is estimated, since the fixed values can set the trait's unit. "
                    f"To make them a restriction on the usual scale, fix {labels.names[main]} at 1 as well."
                )
        if not self.needs_rotation:
            unknown = space.estimated & (True if prior is None else ~prior.covered | prior.weak)
            refuse_loose_pattern(labels, pinned, unknown, self.study)
        refuse_hidden_occasions(labels, space.estimated, self.study)
        refuse_too_few_items(labels, space.estimated & (True if prior is None else ~prior.covered), self.study)
        return space, prior, notes

    def _prior(self, pinned: Floats, weak: bool) -> Prior | None:
        labels, priors = self.labels, self.model.priors
        estimated = np.isnan(pinned) & labels.exists
        chosen = {} if isinstance(priors, str) else resolved(priors, labels, estimated)
        chosen |= penalties(labels, self.fixed)
        if not (weak or priors == "weak") or chosen.keys() >= {*np.flatnonzero(estimated).tolist()}:
            return Prior(labels, pinned, chosen) if chosen else None
        ready = weak_priors(labels, pinned, self.study, self.typical(self.fixed))
        rest = {slot: one for slot, one in ready.priors.items() if estimated[slot]}
        return Prior(labels, pinned, rest | chosen, ready.slope_scale)

    def values_at(self, params: Given, role: str = "params") -> Values:
        return values_of(self.labels, self.completed(params, role))

    def completed(self, params: Given, role: str = "params") -> Floats:
        """By slot. `params` must give every value that the model does not."""
        labels = self.labels
        given = self._overlaid(self.fixed, labels.vector(params, role, ~np.isnan(self.fixed)), role, "the model")
        if np.isnan(given[labels.exists]).any():
            if self.model.scale == "anchor":
                pins = anchor_pins(labels)
            else:
                # Covariates have no say in the scale, and this table may not tell their effects apart.
                plain = labels.nothing()
                plain[np.setdiff1d(np.arange(labels.edge, labels.sds[0]), labels.means)] = 0
                pins = Symmetry(
                    labels, filled(self.fixed, plain), self.study, self._follower(given), self.typical(given)
                ).pins()
            given = filled(given, pins)
        if absent := labels.named(np.isnan(given)):
            raise ModelError(
                f"{role} has no value for {listing(absent)}. Give every parameter that the model does not fix."
            )
        labels.check(given, role)
        return given

    def _overlaid(self, held: Floats, given: Floats, role: str, holder: str) -> Floats:
        for slot in np.flatnonzero(np.abs(held - given) > 1e-9 * np.abs(held)):
            raise ModelError(
                f'{role} gives "{self.labels.names[slot]}" the value {given[slot]:g}, but {holder} fixes it at '
                f"{held[slot]:g}. Leave it out of {role}, or use a model in which it is free."
            )
        return filled(held, given)


def filled(first: Floats, second: Floats) -> Floats:
    """`first`, with its gaps taken from `second`."""
    return np.where(np.isnan(first), second, first)


def checked_values(space: Space, x: Floats, role: str) -> Values:
    with np.errstate(all="ignore"):
        values = space.values(x)
    if not np.isfinite(values.latent).all():
        names = [space.labels.names[slot] for slot in space.labels.correlations if not np.isnan(space.pinned[slot])]
        raise ModelError(f"No correlation matrix has the values of {listing(names)} in {role}. Move them towards 0.")
    return values


def values_of(labels: Labels, labelled: Floats) -> Values:
    return checked_values(Space(labels, labelled), np.zeros(len(labelled) + labels.tail), "params")


def pinned_values(labels: Labels, labelled: Floats) -> Values:
    """The same, but with NaN in place of an error."""
    return Space(labels, labelled).values(np.zeros(len(labelled) + labels.tail))


def join(model: Model, data: Data, params: Given | None = None, *, weak: bool = False) -> Problem:
    """Without `params`, categories that nobody chose are kept if they have priors: the model's, or `weak` ones."""
    require_model(model)
    require_data(data)
    covered = covered_cuts("weak" if weak else model.priors) if params is None else ()
    encoding = learn_encoding(model, data, params or Given(None, "params"), covered)
    return Problem(model, data, encoding, Labels(encoding), encoding.study(data))
