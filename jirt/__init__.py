"""Item response theory on JAX: item parameters and a latent trait, at one sitting or over the course of a disease."""

from jirt.analysis.simulate import simulate
from jirt.data import datasets
from jirt.data.read import read
from jirt.data.table import Data
from jirt.errors import ConvergenceWarning, DataError, JirtError, ModelError
from jirt.items.graded import Graded, Rasch
from jirt.latent.parameters import Random, Shared
from jirt.latent.trajectory import Linear, Static, Trajectory
from jirt.likelihood.rules import Quadrature
from jirt.model.model import Model
from jirt.results import Fit
from jirt.verbs import fit, loglik

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "Data",
    "DataError",
    "Fit",
    "Graded",
    "JirtError",
    "Linear",
    "Model",
    "ModelError",
    "Quadrature",
    "Random",
    "Rasch",
    "Shared",
    "Static",
    "Trajectory",
    "datasets",
    "fit",
    "loglik",
    "read",
    "simulate",
]
