"""A model as the calls that built it. A file can name only jirt's own classes and NumPyro's distributions; whatever
else the user wrote is left out, and must be passed again.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np
lazy from numpyro import distributions

from jirt.errors import FileError, listing
from jirt.items.asymptotes import FourPL, ThreePL
from jirt.items.bounded_integer import BoundedInteger
from jirt.items.choice import Nominal, PartialCredit
from jirt.items.continuous import Continuous
from jirt.items.counts import Binomial, Count
from jirt.items.graded import Graded, Rasch
from jirt.latent.kinetics import Kinetics, OneCompartment, TwoCompartment
from jirt.latent.network import Network
from jirt.latent.neural import Neural
from jirt.latent.ode import ODE
from jirt.latent.parameters import Column, Random, Shared
from jirt.latent.presets import Emax, Exponential, Linear, Power, Static, Weibull
from jirt.latent.trajectory import Trajectory
from jirt.latent.visits import Visits
from jirt.model.given import Given
from jirt.model.model import Model
from jirt.storage.formulas import is_harmless

_CLASSES: dict[str, Any] = {
    own.__name__: own
    for own in (
        *(Graded, Rasch, ThreePL, FourPL, PartialCredit, Nominal, BoundedInteger, Binomial, Count, Continuous),
        *(Trajectory, Static, Linear, Emax, Exponential, Weibull, Power, Visits, ODE, Neural),
        *(Random, Shared, Column, Network, OneCompartment, TwoCompartment),
    )
}
_PARTS = ("items", "latent", "loadings", "scale", "priors")


def model_record(model: Model) -> tuple[dict[str, Any], list[Any]]:
    """And the user's own code, in the order of the record's `code`."""
    code: dict[int, tuple[Any, str]] = {}
    parts = {name: _record(getattr(model, name), name, code) for name in _PARTS}
    names = [{"role": role, "name": _name(own)} for own, role in code.values()]
    fixed = {"values": dict(model.fixed), "coding": model.fixed.attrs}
    return parts | {"fixed": fixed, "code": names}, [own for own, _ in code.values()]


def recorded_model(record: Mapping[str, Any], code: Sequence[Any]) -> Model:
    fixed = Given(record["fixed"]["values"], "fixed", record["fixed"]["coding"])
    return Model(**{name: _built(record[name], code) for name in _PARTS}, fixed=fixed)


def supplied(
    wanted: Sequence[Mapping[str, str]], code: Sequence[Any], named: Mapping[str, Any], path: str
) -> list[Any]:
    """The user's code in the order `wanted`: from a whole model, by keyword, by its own name, or else in turn."""
    for model in (own for own in (*code, *named.values()) if isinstance(own, Model)):
        if len(found := model_record(model)[1]) == len(wanted) or not wanted:
            return found
        code, named = (), {}
    left, found = list(code), [named.get(one["name"], named.get(one["role"])) for one in wanted]
    for by_name in (True, False):
        for k, one in enumerate(wanted):
            places = [place for place, own in enumerate(left) if not by_name or _name(own) == one["name"]]
            found[k] = left.pop(places[0]) if found[k] is None and places else found[k]
    if absent := [f"{one['name']} (as {one['role']})" for one, own in zip(wanted, found, strict=True) if own is None]:
        raise FileError(
            f'The model in "{path}" has code of your own, which is never saved: {listing(absent)}. Pass it again, as '
            "in jirt.load(path, course), or pass the whole model."
        )
    return found


def _name(own: Any) -> str:
    return own if isinstance(own, str) else getattr(own, "__name__", type(own).__name__)


def _record(value: Any, role: str, code: dict[int, tuple[Any, str]]) -> Any:
    kind = type(value)
    if (
        value is None
        or isinstance(value, Real | np.bool_)
        or (isinstance(value, str) and (role != "formula" or is_harmless(value)))
    ):
        return value
    if isinstance(value, Mapping):
        return {"dict": {key: _record(one, role, code) for key, one in value.items()}}
    if _CLASSES.get(kind.__name__) is kind:
        arguments = {name: _record(one, name, code) for name, one in _arguments(value).items()}
        return {"class": kind.__name__, "arguments": arguments}
    if role == "priors" and (prior := _prior_record(value)):
        return prior
    if not isinstance(value, str) and (isinstance(value, list | tuple | set | range) or hasattr(value, "tolist")):
        return [_record(one, role, code) for one in value]
    code.setdefault(id(value), (value, role))
    return {"code": list(code).index(id(value))}


def _arguments(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Kinetics):
        return value.declared
    positional, named = value.arguments
    signature = inspect.signature(type(value).__init__)
    bound = signature.bind(value, *positional, **named)
    bound.apply_defaults()  # so that a later change of a default leaves the file's meaning as it is
    _, *own = bound.arguments.items()
    is_rest = {name: one.kind is one.VAR_KEYWORD for name, one in signature.parameters.items()}
    return {key: one for name, given in own for key, one in (given.items() if is_rest[name] else [(name, given)])}


def _built(record: Any, code: Sequence[Any], role: str = "") -> Any:
    if isinstance(record, list):
        return [_built(one, code, role) for one in record]
    if not isinstance(record, dict):
        if role == "formula" and not is_harmless(record):
            raise ValueError(f"the formula {record!r} could run code")
        return record
    if "dict" in record:
        return {key: _built(one, code, role) for key, one in record["dict"].items()}
    if "code" in record:
        return code[record["code"]]
    if "distribution" in record:
        return _prior(record)
    own = _CLASSES[record["class"]]
    arguments = {name: _built(one, code, name) for name, one in record["arguments"].items()}
    return own(arguments.pop("course"), **arguments) if own is Trajectory else own(**arguments)


def _prior_record(prior: Any) -> dict[str, Any] | None:
    """None unless it is one of NumPyro's, made of numbers and others such, that can be made again from them."""

    def argument(name: str) -> Any:
        own = getattr(prior, name)
        return _prior_record(own) if isinstance(own, distributions.Distribution) else float(own)

    try:
        names = [
            name for name in inspect.signature(type(prior).__init__).parameters if name not in ("self", "validate_args")
        ]
        record = {"distribution": type(prior).__name__, "arguments": {name: argument(name) for name in names}}
        return record if type(_prior(record)) is type(prior) else None
    except AttributeError, TypeError, ValueError:
        return None


def _prior(record: Mapping[str, Any]) -> Any:
    own = getattr(distributions, record["distribution"])
    if not (isinstance(own, type) and issubclass(own, distributions.Distribution)):
        raise TypeError(f"{record['distribution']} is no distribution")
    return own(
        **{name: _prior(one) if isinstance(one, dict) else float(one) for name, one in record["arguments"].items()}
    )
