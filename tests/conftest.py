from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest

import jirt
from benchmarks import workloads

# Silent broadcasting hides mistakes in shapes.
jax.config.update("jax_numpy_rank_promotion", "raise")

matplotlib.use("agg")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    def path(name):
        if not (SHARED / name).exists():
            pytest.skip(f"{name} belongs to others and is not shipped; put it in ../shared/data to run this test")
        return SHARED / name

    return path


@pytest.fixture(scope="session")
def tutorial_table():
    return workloads.tutorial(np.random.default_rng(1))


@pytest.fixture(scope="session")
def tutorial(tutorial_table):
    return jirt.read(tutorial_table, id="id", time="time")


@pytest.fixture(scope="session")
def lsat():
    return jirt.read(jirt.datasets.lsat7())


@pytest.fixture(scope="session")
def lsat_fit(lsat):
    return jirt.fit(jirt.Model(), lsat)
