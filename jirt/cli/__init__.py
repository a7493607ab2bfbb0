"""The `jirt` command."""

import argparse
import os
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import jax
import pandas as pd
from platformdirs import user_cache_path

import jirt
from jirt.cli import models
from jirt.cli.models import FAMILIES, value
from jirt.cli.options import parser
from jirt.data.source import read_headers
from jirt.errors import JirtError
from jirt.present.tables import write_csv

_OUTPUTS = {"fit": ["estimates.csv", "scores.csv"], "sample": ["estimates.csv", "scores.csv", "draws.csv"]}
# Whether it converged, and how to make the tables to write.
_Outcome = tuple[bool, Callable[[], list[pd.DataFrame]]]


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        return _run(options)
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


def _run(options: argparse.Namespace) -> int:
    model, outputs = models.model(options), _OUTPUTS[options.command]
    where: dict[str, list[Any]] = {}
    for name, text in options.where:
        where.setdefault(name, []).extend([text, value(text)])
    columns = ("id", "time", "items", "exclude", "item", "response", "missing", "levels", "reverse")
    reading = {name: getattr(options, name) for name in columns}
    if options.levels and all("=" in str(text) for text in options.levels):
        pairs = (text.partition("=")[::2] for text in options.levels)
        reading["levels"] = {items: list(map(value, levels.split(","))) for items, levels in pairs}
    if options.items is None and options.item is None:
        reading["exclude"] = _without_covariates(options, [*where, *dict(options.reference)])
    data = jirt.read(options.file, where=where, reference=dict(options.reference), **reading)
    if options.out:
        if options.file.resolve() in [(options.out / name).resolve() for name in outputs]:
            raise JirtError(f'The results would overwrite "{options.file}". Give --out another folder.')
        options.out.mkdir(parents=True, exist_ok=True)

    _keep_compiled_programs()
    init = {label: value(text) for label, text in options.init}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jirt.ConvergenceWarning)  # the printed result says the same
        converged, tables = {"fit": _fit, "sample": _sample}[options.command](options, model, data, init)
    if options.out:
        for name, table in zip(outputs, tables(), strict=True):
            write_csv(table, options.out / name)
        print(f"\nWrote {', '.join(outputs[:-1])} and {outputs[-1]} in {options.out}")
    return 0 if converged else 1


def _fit(options: argparse.Namespace, model: jirt.Model, data: jirt.Data, init: Any) -> _Outcome:
    method = jirt.Quadrature(options.method) if isinstance(options.method, int) else options.method
    fit = jirt.fit(model, data, method=method, init=init)
    print(fit.describe(options.se))
    return fit.converged, lambda: [fit.summary(options.se).reset_index(), fit.scores()]


def _sample(options: argparse.Namespace, model: jirt.Model, data: jirt.Data, init: Any) -> _Outcome:
    settings = {name: getattr(options, name) for name in ("chains", "warmup", "draws", "seed", "target_accept")}
    posterior = jirt.sample(model, data, init=init, **settings)
    print(posterior)
    return posterior.converged, lambda: [
        posterior.summary().reset_index(),
        posterior.scores(),
        posterior.draws().reset_index(),
    ]


def _without_covariates(options: argparse.Namespace, used: list[str]) -> list[str]:
    """--exclude, and the columns that other options use: a treatment arm is no item."""
    formulas = f"{options.treatment or ''} {options.covariates or ''}"
    used = [
        *used,
        *options.varying,
        options.visit,
        *(quoted or bare for quoted, bare in re.findall(r"`([^`]*)`|([^\W\d][\w.]*)", formulas)),
    ]
    headers = set(read_headers(options.file)) - {options.time, *(options.id or [])}
    return [*(options.exclude or []), *(name for name in used if name in headers)]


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
    keywords = "id|time|items|item|response|where|exclude|levels|missing|reverse|reference|init|fixed|loadings"
    message = re.sub(
        rf"\b({keywords})=(?:\[([^\]]*)\]|(\"[^\"]*\"))?", lambda m: f"--{m[1]} {m[2] or m[3] or ''}".rstrip(), message
    )
    for python, shell in {
        " to jirt.read": "",
        "jirt.Static()": "--latent static",
        "jirt.Quadrature(nodes)": "a number of nodes",
        "correlated=True": "--correlated",
        "occasion=False": "--no-occasion",
        "occasion=True": "--occasion",
        'jirt.Visits(by="visit")': "--visit COLUMN",
        "jirt.Linear()": "--latent linear",
        'scale="auto"': "--scale auto",
    }.items():
        message = message.replace(python, shell)
    item = f"{found[1]}=" if (found := re.match(r'Item "(.*?)" has', message)) else ""
    names = {family.__name__: name for name, family in FAMILIES.items()}
    message = re.sub(
        rf"jirt\.({'|'.join(names)})(?:\(\)|(\([^)]*\)))",
        lambda m: f"--family {shlex.quote(item + names[m[1]] + (m[2] or ''))}",
        message,
    )
    return message
