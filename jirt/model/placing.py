"""Where a study's blocks go, and how large they are there."""

from jirt.data.blocks import Sizes, Study
from jirt.model.structure import Structure
from jirt.numerics.devices import Place, everywhere, home

# Answers in a block. Matrix products want larger ones, and need enough subjects to repay their table.
_CELLS, _GRID_CELLS, _GRID_SUBJECTS = 1 << 14, 1 << 18, 1024
_GPU_CELLS = 1 << 22
_WORTH_A_GPU = 3e7  # answers times nodes in a pass, from which a fit repays the longer compilation


def usual_place(structure: Structure, study: Study, grid: bool) -> Place:
    """An ODE's steps and a network's minibatches are many small kernels in a row, which suit a CPU."""
    nodes = 10.0 ** (structure.dimensions - 1) / 4 if grid else 3.0 ** len(structure.random)
    is_serial = bool(structure.path.compartments or structure.path.networks)
    is_large = study.answers.size * min(nodes, 128) > _WORTH_A_GPU
    return everywhere() if is_large and not is_serial else home()


def block_sizes(structure: Structure, place: Place, grid: bool) -> Sizes:
    on_cpu = place.platform == "cpu"
    if not grid:
        return Sizes(_CELLS if on_cpu else _GPU_CELLS)
    if structure.dimensions > 1:
        return Sizes(0, _GRID_SUBJECTS // 2 if on_cpu else 4 * _GRID_SUBJECTS)
    return Sizes(_GRID_CELLS if on_cpu else _GPU_CELLS, _GRID_SUBJECTS)
