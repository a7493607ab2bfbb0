"""Studies simulated on the data's own visits, each reduced to a few numbers as soon as it is drawn."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import batched, groupby

import numpy as np

from jirt.analysis.effect_draws import AT_ONCE, courses
from jirt.checks.case import Case
from jirt.likelihood.reduce import reduce_blocks
from jirt.model.probe import refuse_failure
from jirt.model.structure import Values
from jirt.numerics.arrays import AnyArray, Floats, Ints

_ANSWERS, _TRAITS = 1 << 17, 1 << 22  # in a piece, which should stay in cache; in memory at once
Summary = Callable[[list[AnyArray]], Floats]


class Replicator:
    """Answers come in `pieces` of a few items of one group, shaped [item, row]. Gaps are the summary's to mask."""

    def __init__(self, case: Case, items: Ints, rows: Ints) -> None:
        self._case, self._rows, self._groups, self.pieces = case, rows, [], list[Ints]()
        for group in case.problem.structure.groups:
            if len(own := items[(items >= group.start) & (items < group.stop)]):
                parts = np.array_split(own, min(-(-len(own) * len(rows) // _ANSWERS), len(own)))
                self.pieces += parts
                self._groups += [group] * len(parts)

    def observed(self) -> list[AnyArray]:
        study = self._case.problem.study
        return [
            study.answers[piece][:, self._rows].clip(0)
            if group.categories
            else study.measurements[piece - group.start + group.measured][:, self._rows]
            for group, piece in zip(self._groups, self.pieces, strict=True)
        ]

    def summaries(self, summary: Summary, count: int, random: np.random.Generator) -> Floats:
        """[replicate, number]"""
        parts = []
        for values, traits in self._subjects(self._case.some_values(count, random), random):
            parts += reduce_blocks(partial(self._one, summary), values, list(traits), random.spawn(len(values)))[1]
        return np.stack(parts)

    def _one(
        self, summary: Summary, values: Values, traits: Floats, random: np.random.Generator
    ) -> tuple[None, Floats]:
        answers, traits = [], traits.take(self._rows, 1)
        for group, piece in zip(self._groups, self.pieces, strict=True):
            # Single precision is ample for choosing a category, and takes half the time.
            own = values.items[piece].astype(kind := np.float32 if group.categories else float)
            eta = np.einsum("jt,tr->jr", own[:, : group.dimensions], traits.astype(kind))
            answers.append(group.family.draw(own[:, group.dimensions :][:, : group.width], eta, random))
        return None, summary(answers)

    def _subjects(self, points: Iterable[Values], random: np.random.Generator) -> Iterator[tuple[list[Values], Floats]]:
        """A few replicates' parameters, and their traits shaped [replicate, trait, row]."""
        problem, structure = self._case.problem, self._case.problem.structure
        size = int(np.clip(_TRAITS // (structure.dimensions * len(problem.study.times)), 2, AT_ONCE))
        for some in batched(points, size, strict=False):
            parts, is_alike = [], some[0] is some[-1]
            for _, run in groupby(some, id):
                values, *others = run
                # A full batch keeps the program's shape.
                effects = random.normal(size=(size if is_alike else 1, len(structure.random), len(problem.weights)))
                traits = courses(problem, values, effects)[: 1 + len(others)]
                for trait, sd in zip(structure.occasions, structure.unpack(values.latent).occasion, strict=True):
                    traits[:, trait] += sd * random.normal(size=traits[:, trait].shape)
                parts.append(traits)
            traits = np.concatenate(parts)
            refuse_failure(structure, problem.data, np.flatnonzero(~np.isfinite(traits).all((0, 1))), "in a replicate")
            yield list(some), traits
