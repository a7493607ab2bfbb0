"""Symmetric matrices with many small diagonal blocks and a narrow dense border."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jirt.numerics.arrays import AnyArray, Bools, Floats


@dataclass(frozen=True)
class Arrow:
    """Vectors list each block's entries in turn, then the border's."""

    blocks: Floats  # [block, width, width]
    border: Floats  # [block, width, corner]
    corner: Floats  # [corner, corner]

    def _split(self, vector: Floats | Bools) -> tuple[AnyArray, AnyArray]:
        edge = len(vector) - len(self.corner)
        return vector[:edge].reshape(*self.blocks.shape[:2], -1), vector[edge:].reshape(len(self.corner), -1)

    def diagonal(self) -> Floats:
        return np.concatenate([self.blocks.diagonal(0, 1, 2).ravel(), self.corner.diagonal()])

    def restricted(self, keep: Bools, added: Floats | float = 0.0) -> "Arrow":
        """With `added` on the diagonal, and the rows and columns of the identity in place of those not kept."""
        inner, outer = self._split(keep)
        inner_added, outer_added = self._split(np.where(keep, added, 1.0))
        return Arrow(
            self.blocks * (inner * inner.mT) + inner_added * np.eye(inner.shape[1]),
            self.border * (inner * outer.T),
            self.corner * (outer * outer.T) + outer_added * np.eye(len(outer)),
        )

    @cached_property
    def inverse_parts(self) -> tuple[AnyArray, Floats, AnyArray]:
        """(A, U, S) such that the inverse is blockdiag(A, 0) + U S U'."""
        inverse = np.linalg.inv(self.blocks)
        size = len(self.corner)
        lifted = (inverse @ self.border).reshape(-1, size)
        schur = self.corner - self.border.reshape(-1, size).T @ lifted
        return inverse, np.concatenate([-lifted, np.eye(size)]), np.linalg.inv(schur)

    def solve(self, right: Floats) -> Floats:
        """The inverse times a vector, or times each column of a matrix."""
        inverse, tall, middle = self.inverse_parts
        result = tall @ (middle @ (tall.T @ right))
        result[: -len(self.corner)] += (inverse @ self._split(right)[0]).reshape(-1, *right.shape[1:])
        return result

    def dense(self) -> Floats:
        count, width, size = self.border.shape
        edge = count * width
        matrix = np.zeros((edge + size, edge + size))
        index = np.arange(edge).reshape(count, width)
        matrix[index[:, :, None], index[:, None, :]] = self.blocks
        matrix[:edge, edge:] = self.border.reshape(edge, size)
        matrix[edge:, :edge] = matrix[:edge, edge:].T
        matrix[edge:, edge:] = self.corner
        return matrix
