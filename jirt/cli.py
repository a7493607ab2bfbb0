"""The `jirt` command."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
from platformdirs import user_cache_path

import jirt
from jirt.data.source import read_headers
from jirt.errors import JirtError
from jirt.present.tables import write_csv

_OUTPUTS = ("estimates.csv", "scores.csv")
_EXAMPLE = """examples:
  jirt fit exam.csv --id student --out results/
  jirt fit trial.csv --id id --time week --items 'score*' --treatment arm --reference arm=placebo --out results/

exit status: 0 converged, 1 not converged (the results are still written), 2 bad input"""


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return _fit(options)
    except JirtError as error:
        print(f"jirt: {_in_shell_terms(str(error))}", file=sys.stderr)
    except OSError as error:
        print(
            f'jirt: Cannot write to "{options.out}": {error.strerror}. Give --out a folder that you can write to.',
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        return 130
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jirt", description=jirt.__doc__)
    parser.add_argument("--version", action="version", version=f"jirt {jirt.__version__}")
    fit = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "fit",
        help="fit a model to a CSV file",
        description="Fit an item response model to a CSV file, and print it.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    fit.add_argument("file", type=Path, metavar="FILE")
    fit.add_argument("--out", type=Path, metavar="DIR", help="write estimates.csv and scores.csv here")

    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    pairs: dict[str, Any] = {**several, "type": _pair, "default": []}
    add = fit.add_argument_group("columns").add_argument
    add("--id", **several, metavar="COLUMN", help="names the subject (default: a subject a row)")
    add("--time", metavar="COLUMN", help="tells a subject's visits apart")
    add("--items", **several, metavar="NAME", help="names, or quoted patterns such as 'score*' (default: all the rest)")
    add("--exclude", **several, metavar="NAME", help="items to leave out")
    add("--item", metavar="COLUMN", help="in a long table, the item's name")
    add("--response", metavar="COLUMN", help="in a long table, the answer")
    add("--where", **pairs, metavar="COLUMN=VALUE", help="keep only these rows")
    add("--missing", **several, type=_value, metavar="VALUE", help="values that mean not answered")
    add("--levels", **several, type=_value, metavar="VALUE", help="the categories, from low to high")
    add("--reverse", **several, metavar="NAME", help="items whose categories run from high to low")
    add("--reference", **pairs, metavar="COLUMN=LEVEL", help="a factor's reference level")

    add = fit.add_argument_group("model").add_argument
    add("--family", choices=["graded", "rasch"], default="graded", help="default: graded, the 2PL for two categories")
    add("--link", choices=["logit", "probit"], default="logit")
    add("--form", choices=["difficulty", "intercept"], default="difficulty")
    add("--latent", choices=["static", "linear"], help="default: linear with --time, otherwise static")
    add("--treatment", metavar="FORMULA", help="effects on the slope, or on the level of a static trait")
    add("--covariates", metavar="FORMULA", help="effects on the baseline, such as 'age + sex'")
    add("--slope", choices=["random", "shared"], default="random", help="whether it varies between subjects")
    add("--correlated", action="store_true", help="let the baseline and the slope correlate")
    add(
        "--scale", choices=["auto", "anchor"], default="auto", help="standardise the baseline, or anchor the first item"
    )
    add("--fixed", **pairs, metavar="LABEL=VALUE", help="parameters to hold")

    add = fit.add_argument_group("estimation").add_argument
    add("--method", type=_value, default="auto", metavar="{auto,laplace,N}", help="N is a number of quadrature nodes")
    add("--init", **pairs, metavar="LABEL=VALUE", help="starting values")
    add("--se", choices=["information", "sandwich"], default="information")
    return parser


def _value(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" must have the form NAME=VALUE')
    return name, value


def _fit(options: argparse.Namespace) -> int:
    model = _model(options)
    where: dict[str, list[Any]] = {}
    for name, value in options.where:
        where.setdefault(name, []).extend([value, _value(value)])
    columns = ("id", "time", "items", "exclude", "item", "response", "missing", "levels", "reverse")
    reading = {name: getattr(options, name) for name in columns}
    if options.items is None and options.item is None:
        reading["exclude"] = _without_covariates(options, [*where, *dict(options.reference)])
    data = jirt.read(options.file, where=where, reference=dict(options.reference), **reading)
    if options.out:
        if options.file.resolve() in [(options.out / name).resolve() for name in _OUTPUTS]:
            raise JirtError(f'The results would overwrite "{options.file}". Give --out another folder.')
        options.out.mkdir(parents=True, exist_ok=True)

    _keep_compiled_programs()
    method = jirt.Quadrature(options.method) if isinstance(options.method, int) else options.method
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jirt.ConvergenceWarning)  # the printed fit says the same
        fit = jirt.fit(model, data, method=method, init={label: _value(value) for label, value in options.init})
    print(fit.describe(options.se))
    if options.out:
        for name, table in zip(_OUTPUTS, [fit.summary(options.se).reset_index(), fit.scores()], strict=True):
            write_csv(table, options.out / name)
        print(f"\nWrote {' and '.join(_OUTPUTS)} in {options.out}")
    return 0 if fit.converged else 1


def _without_covariates(options: argparse.Namespace, used: list[str]) -> list[str]:
    """--exclude, and the columns that other options use: a treatment arm is no item."""
    formulas = f"{options.treatment or ''} {options.covariates or ''}"
    used = [*used, *(quoted or bare for quoted, bare in re.findall(r"`([^`]*)`|([^\W\d][\w.]*)", formulas))]
    headers = set(read_headers(options.file)) - {options.time, *(options.id or [])}
    return [*(options.exclude or []), *(name for name in used if name in headers)]


def _model(options: argparse.Namespace) -> jirt.Model:
    family = {"graded": jirt.Graded, "rasch": jirt.Rasch}[options.family](options.link, options.form)
    latent: jirt.Trajectory
    if (options.latent or ("linear" if options.time else "static")) == "linear":
        slope = {"random": jirt.Random, "shared": jirt.Shared}[options.slope](options.treatment or "")
        latent = jirt.Linear(jirt.Random(options.covariates or ""), slope, correlated=options.correlated)
    elif options.correlated or options.slope != "random":
        raise JirtError("--correlated and --slope need a trait that changes: add --time and --latent linear.")
    else:
        latent = jirt.Static(jirt.Random(" + ".join(filter(None, [options.treatment, options.covariates]))))
    return jirt.Model(
        family, latent, scale=options.scale, fixed={label: _value(value) for label, value in options.fixed}
    )


def _keep_compiled_programs() -> None:
    """Whoever can write to the cache can run code as its user, so the folder is private or else not used."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):
            folder = user_cache_path("jirt")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
                jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _in_shell_terms(message: str) -> str:
    """Remedies name Python's keywords; here they are options."""
    keywords = "id|time|items|item|response|where|exclude|levels|missing|reverse|reference|init|fixed"
    message = re.sub(
        rf"\b({keywords})=(?:\[([^\]]*)\]|(\"[^\"]*\"))?", lambda m: f"--{m[1]} {m[2] or m[3] or ''}".rstrip(), message
    )
    for python, shell in {
        " to jirt.read": "",
        "jirt.Static()": "--latent static",
        "jirt.Rasch()": "--family rasch",
        "jirt.Quadrature(nodes)": "a number of nodes",
        "correlated=True": "--correlated",
        'scale="auto"': "--scale auto",
    }.items():
        message = message.replace(python, shell)
    return message
