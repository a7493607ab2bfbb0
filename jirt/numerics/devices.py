"""The devices that hold a study's blocks and run the programs on them."""

import os
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

CORES = os.process_cpu_count() or 1
SUBJECTS = "subjects"  # the axis along which devices divide a block
_SMALL = 1 << 16  # bytes that cost less to pass to each call than to place


class Place(NamedTuple):
    """Some of this process's devices."""

    platform: str
    ids: tuple[int, ...]

    @classmethod
    def of(cls, devices: list[Any]) -> "Place":
        return cls(devices[0].platform, tuple(device.id for device in devices))

    @property
    def devices(self) -> list[Any]:
        return [device for device in jax.local_devices(backend=self.platform) if device.id in self.ids]

    @property
    def is_home(self) -> bool:
        """Whether it is the one CPU device, whose cores take a block each."""
        return self.platform == "cpu" and self == home()

    def __str__(self) -> str:
        kinds = Counter("CPU" if self.platform == "cpu" else device.device_kind for device in self.devices)
        return ", ".join(kind if count == 1 else f"{count} × {kind}" for kind, count in kinds.items())

    def divided[T](self, tree: T) -> T:
        """Arrays whose last axis is the subjects, shared out among the devices."""
        if self.is_home:
            return at_home(tree)
        with jax.enable_x64():
            return jax.device_put(tree, jax.tree.map(lambda array: _sharding(self, array.ndim), tree))

    def copied[T](self, tree: T) -> T:
        """Arrays that every device holds whole."""
        with jax.enable_x64():
            return tree if self.is_home else jax.device_put(tree, _sharding(self, 0))


@cache
def mesh(place: Place) -> Mesh:
    return Mesh(np.array(place.devices), (SUBJECTS,), axis_types=(AxisType.Auto,))


def by_subjects(dimensions: int) -> PartitionSpec:
    return PartitionSpec(*[None] * (dimensions - 1), SUBJECTS) if dimensions else PartitionSpec()


@cache
def _sharding(place: Place, dimensions: int) -> NamedSharding:
    return NamedSharding(mesh(place), by_subjects(dimensions))


@cache
def home() -> Place:
    """Where small programs run, since a GPU takes longer to compile them than a CPU to run them."""
    try:
        return Place.of(jax.local_devices(backend="cpu")[:1])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return Place.of(jax.local_devices()[:1])


@cache
def home_device() -> Any:
    return home().devices[0]


def everywhere() -> Place:
    return Place.of(jax.local_devices())


def requested() -> Place | None:
    """By `jax.default_device`: one device, or all of a platform's."""
    if (chosen := jax.config.values["jax_default_device"]) is None:
        return None
    return Place.of(jax.local_devices(backend=chosen) if isinstance(chosen, str) else [chosen])


def at_home[T](tree: T, small: int = _SMALL) -> T:
    with jax.enable_x64(), jax.default_device(home_device()):
        return jax.tree.map(lambda array: jax.device_put(array) if array.nbytes > small else array, tree)


def is_away(tree: Any) -> bool:
    """Whether any of these arrays is on a GPU or on several devices."""
    devices = (leaf.devices() for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array))
    return any(len(own) > 1 or next(iter(own)).platform != "cpu" for own in devices)
