"""Item response theory on JAX: item parameters and a latent trait, at one sitting or over the course of a disease."""

from jirt.analysis.simulate import simulate
from jirt.data import datasets
from jirt.data.doses import Doses
from jirt.data.read import read
from jirt.data.table import Data
from jirt.embedding.objective import objective
from jirt.errors import ConvergenceWarning, DataError, FileError, Interrupted, JirtError, ModelError
from jirt.items.asymptotes import FourPL, ThreePL
from jirt.items.bounded_integer import BoundedInteger
from jirt.items.choice import Nominal, PartialCredit
from jirt.items.continuous import Continuous
from jirt.items.counts import Binomial, Count
from jirt.items.custom import CustomFamily
from jirt.items.family import ItemParameter
from jirt.items.graded import Graded, Rasch
from jirt.items.support import Integers, Reals
from jirt.latent.kinetics import OneCompartment, TwoCompartment, indirect_response
from jirt.latent.network import Network
from jirt.latent.neural import Neural
from jirt.latent.ode import ODE
from jirt.latent.parameters import Column, Random, Shared
from jirt.latent.presets import Emax, Exponential, Linear, Power, Static, Weibull
from jirt.latent.trajectory import Trajectory
from jirt.latent.visits import Visits
from jirt.likelihood.rules import Quadrature
from jirt.model.model import Model
from jirt.parts import read_parts
from jirt.results.assumed import Assumed
from jirt.results.comparison import compare
from jirt.results.draws import Draws
from jirt.results.fit import Fit
from jirt.results.loading import load
from jirt.results.posterior import Posterior
from jirt.verbs import fit, loglik, logprior, sample, sample_prior
from jirt.version import __version__
lazy from jirt.embedding.head import ItemHead

__all__ = [
    "ODE",
    "Assumed",
    "Binomial",
    "BoundedInteger",
    "Column",
    "Continuous",
    "ConvergenceWarning",
    "Count",
    "CustomFamily",
    "Data",
    "DataError",
    "Doses",
    "Draws",
    "Emax",
    "Exponential",
    "FileError",
    "Fit",
    "FourPL",
    "Graded",
    "Integers",
    "Interrupted",
    "ItemHead",
    "ItemParameter",
    "JirtError",
    "Linear",
    "Model",
    "ModelError",
    "Network",
    "Neural",
    "Nominal",
    "OneCompartment",
    "PartialCredit",
    "Posterior",
    "Power",
    "Quadrature",
    "Random",
    "Rasch",
    "Reals",
    "Shared",
    "Static",
    "ThreePL",
    "Trajectory",
    "TwoCompartment",
    "Visits",
    "Weibull",
    "__version__",
    "compare",
    "datasets",
    "fit",
    "indirect_response",
    "load",
    "loglik",
    "logprior",
    "objective",
    "read",
    "read_parts",
    "sample",
    "sample_prior",
    "simulate",
]
