"""From the command's options to a model. Nothing that they hold is run as Python."""

import argparse
import ast
import inspect
from contextlib import suppress
from functools import partial
from typing import Any

lazy from numpyro import distributions

import jirt
from jirt.data.names import assigned
from jirt.errors import JirtError, ModelError, suggestion
from jirt.model.given import Given

FAMILIES: dict[str, Any] = {
    "graded": jirt.Graded,
    "rasch": jirt.Rasch,
    "3pl": jirt.ThreePL,
    "4pl": jirt.FourPL,
    "partial-credit": jirt.PartialCredit,
    "nominal": jirt.Nominal,
    "bounded-integer": jirt.BoundedInteger,
    "binomial": jirt.Binomial,
    "count": jirt.Count,
    "continuous": jirt.Continuous,
}
COURSES: dict[str, Any] = {
    course.__name__.lower(): course for course in (jirt.Linear, jirt.Emax, jirt.Exponential, jirt.Weibull, jirt.Power)
}


def model(options: argparse.Namespace, data: jirt.Data, calibration: Any) -> jirt.Model:
    latent: jirt.Trajectory
    name, baseline = (
        options.latent or ("linear" if (data.times != data.times[0]).any() else "static"),
        jirt.Random(options.covariates or ""),
    )
    settings: Any = {"varying": options.varying} | ({} if options.occasion is None else {"occasion": options.occasion})
    if name in ("static", "visits") and (options.correlated or options.slope == "shared"):
        raise JirtError("--correlated and --slope need a course such as --latent linear, and --time.")
    if options.visit and name != "visits":
        raise JirtError("--visit needs --latent visits.")
    if name == "static":
        latent = jirt.Static(jirt.Random(" + ".join(filter(None, [options.treatment, options.covariates]))), **settings)
    elif name == "visits":
        latent = jirt.Visits(baseline, jirt.Shared(options.treatment or ""), by=options.visit, **settings)
    else:
        change = {"random": jirt.Random, "shared": jirt.Shared}[options.slope](options.treatment or "")
        latent = COURSES[name](baseline, change, correlated=options.correlated, **settings)
    fixed: Any = {label: value(text) for label, text in options.fixed}
    families, loadings, priors = _families(options), _loadings(options.loadings), _priors(options.priors)
    if calibration:
        fixed = Given({**calibration.item_params, **fixed}, "fixed", calibration.item_params.attrs)
        if not options.family:
            own = calibration.model.items
            families = assigned(own, data.items, None) | families if isinstance(own, dict) else own
        loadings = loadings or calibration.model.loadings
    return jirt.Model(families, latent, loadings=loadings, scale=options.scale, priors=priors, fixed=fixed)


def value(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _families(options: argparse.Namespace) -> dict[str, Any]:
    """One with no items named serves the rest."""
    named, rest = dict[str, Any](), _family("graded", "", options)
    for text in options.family:
        head, bracket, settings = text.rpartition("(") if text.rstrip().endswith(")") else (text, "", "")
        items, equals, name = head.rpartition("=")
        family = _family(name.strip(), bracket + settings, options)
        if equals:
            if twice := named.keys() & items.split(","):
                raise ModelError(f'--family gives "{twice.pop()}" two families. Keep one.')
            named |= dict.fromkeys(items.split(","), family)
        else:
            rest = family
    return {**named, "*": named.get("*", rest)}


def _family(name: str, settings: str, options: argparse.Namespace) -> Any:
    if (family := FAMILIES.get(name.lower())) is None:
        raise ModelError(f'--family does not know "{name}". {suggestion(name, FAMILIES, "families")}')
    shared = {key: getattr(options, key) for key in ("link", "form") if key in inspect.signature(family).parameters}
    try:
        _, arguments, named = _call(f"family{settings or '()'}")
        return partial(family, **shared)(*arguments, **named)
    except JirtError:
        raise
    except (SyntaxError, TypeError, ValueError) as error:
        raise ModelError(
            f'--family cannot use "{name}{settings}" ({error}). Write its settings as in Python, in quotes: '
            "'bounded-integer(0, 70)', 'continuous(log=True, upper=240)'."
        ) from error


def _loadings(texts: list[str] | None) -> Any:
    if texts is None or (len(texts) == 1 and texts[0].isdecimal()):
        return texts and int(texts[0])
    loadings: dict[str, list[str]] = {}
    for text in texts:
        trait, equals, items = text.partition("=")
        if not equals:
            raise ModelError(f'--loadings cannot use "{text}". Write TRAIT=ITEMS, as in mood=q1,q2; or one number.')
        loadings.setdefault(trait.strip(), []).extend(items.split(","))
    return loadings


def _priors(texts: list[str]) -> Any:
    return "weak" if texts == ["weak"] else {text.partition("=")[0].strip(): _distribution(text) for text in texts}


def _distribution(text: str) -> Any:
    try:
        name, arguments, named = _call(text.partition("=")[2])
        names = [name for name in distributions.__all__ if name[0].isupper()]
        if name not in names:
            raise ValueError(f"NumPyro has no such distribution. {suggestion(name, names, 'distributions')}")
        return getattr(distributions, name)(*map(float, arguments), **{key: float(named[key]) for key in named})
    except (SyntaxError, TypeError, ValueError, AssertionError, AttributeError) as error:
        raise ModelError(
            f'--priors cannot use "{text}" ({error}). Write a key and a distribution with plain numbers, in quotes, as '
            "in 'slope.sd=TruncatedCauchy(0, 1, low=0.001)'; or the word weak alone."
        ) from error


def _call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """A name, and the plain numbers and words in its brackets."""

    def plain(node: ast.expr) -> Any:
        text = ast.unparse(node)
        return (
            node.value
            if isinstance(node, ast.Constant)
            else {"true": True, "false": False}.get(text.lower(), value(text))
        )

    call = ast.parse(text.strip(), mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("it has no name followed by brackets")
    return (
        call.func.id,
        [plain(node) for node in call.args],
        {str(word.arg): plain(word.value) for word in call.keywords},
    )
