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
Run = tuple[Values, Floats]  # replicates with the same parameters: their traits, [replicate, trait, row]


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
            np.asarray(study.answers[piece])[:, self._rows].clip(0)
            if group.categories
            else study.measurements[piece - group.start + group.measured][:, self._rows]
            for group, piece in zip(self._groups, self.pieces, strict=True)
        ]

    def summaries(self, summary: Summary, count: int, random: np.random.Generator) -> Floats:
        """[replicate, number]"""
        parts = []
        size = int(np.clip(_ANSWERS // (max(map(len, self.pieces)) * len(self._rows)), 1, AT_ONCE // 2))
        for runs in self._subjects(self._case.some_values(count, random), random):
            work = [(values, traits[k : k + size]) for values, traits in runs for k in range(0, len(traits), size)]
            parts += reduce_blocks(partial(self._some, summary), work, random.spawn(len(work)))[1]
        return np.concatenate(parts)

    def _some(self, summary: Summary, run: Run, random: np.random.Generator) -> tuple[None, Floats]:
        (values, traits), answers = run, []
        count, traits = len(traits), np.hstack(list(traits.take(self._rows, 2)))
        for group, piece in zip(self._groups, self.pieces, strict=True):
            # Single precision is ample for choosing a category, and takes half the time.
            own = values.items[piece].astype(kind := np.float32 if group.categories else float)
            eta = np.einsum("jt,tr->jr", own[:, : group.dimensions], traits.astype(kind))
            drawn = group.family.draw(own[:, group.dimensions :][:, : group.width], eta, random)
            answers.append(drawn.reshape(len(piece), count, -1))
        return None, np.stack([summary([one[:, k] for one in answers]) for k in range(count)])

    def _subjects(self, points: Iterable[Values], random: np.random.Generator) -> Iterator[list[Run]]:
        """A few replicates at a time."""
        problem, structure = self._case.problem, self._case.problem.structure
        size = int(np.clip(_TRAITS // (structure.dimensions * len(problem.study.times)), 2, AT_ONCE))
        for some in batched(points, size, strict=False):
            runs, is_alike = [], some[0] is some[-1]
            for _, run in groupby(some, id):
                values, *others = run
                # A full batch keeps the program's shape.
                shape = size if is_alike else 1 + len(others), len(structure.random), len(problem.weights)
                traits = courses(problem, values, random.normal(size=shape))[: 1 + len(others)]
                for trait, sd in zip(structure.occasions, structure.unpack(values.latent).occasion, strict=True):
                    traits[:, trait] += sd * random.normal(size=traits[:, trait].shape)
                failed = np.flatnonzero(~np.isfinite(traits).all((0, 1)))
                refuse_failure(structure, problem.data, failed, "in a replicate")
                runs.append((values, traits))
            yield runs
