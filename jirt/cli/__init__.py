"""The `jirt` command."""

import argparse
import ast
import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import jirt
from jirt.cli import models, reading
from jirt.cli.machine import description, keep_compiled_programs
from jirt.cli.models import FAMILIES, value
from jirt.cli.options import parser
from jirt.data.names import as_list, row_numbers
from jirt.errors import JirtError
from jirt.storage.spreadsheets import csv_text, write_csv

_OUTPUTS = {
    "fit": ["fit.jirt", "estimates.csv", "scores.csv"],
    "sample": ["posterior.jirt", "estimates.csv", "scores.csv", "draws.csv"],
    "score": ["scores.csv"],
}
_REPORT = "report.html"
# The result, and how to make the tables to write.
_Outcome = tuple[jirt.Fit | jirt.Posterior, Callable[[], list[pd.DataFrame]]]


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack letters that users' names have
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        return _run(options)
    except JirtError as error:
        print(f"jirt: {_in_shell_terms(str(error))}", file=sys.stderr)
    except BrokenPipeError:  # as when only the first lines are wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(
            f'jirt: Cannot write to "{options.out}": {error.strerror}. Give --out a folder that you can write to.',
            file=sys.stderr,
        )
    except jirt.Interrupted as stop:
        print(f"jirt: Stopped at a log-likelihood of {stop.loglik:.2f}, with these values.", file=sys.stderr)
        sys.stdout.write(csv_text(stop.params.rename_axis("parameter").reset_index()).replace(os.linesep, "\n"))
        return 130
    except KeyboardInterrupt:
        return 130
    return 2


def _run(options: argparse.Namespace) -> int:
    if options.command == "info":
        keep_compiled_programs()
        print(description())
        return 0
    outputs = _OUTPUTS[options.command]
    has_report = options.command != "score" and not options.no_report
    if options.out:
        targets = [(options.out / name).resolve() for name in outputs + [_REPORT] * has_report]
        for source in (options.file, getattr(options, "calibration", None), getattr(options, "fit", None)):
            if source and source.resolve() in targets:
                raise JirtError(f'The results would overwrite "{source}". Give --out another folder.')
    keep_compiled_programs()
    return _score(options) if options.command == "score" else _estimate(options, outputs)


def _estimate(options: argparse.Namespace, outputs: list[str]) -> int:
    calibration = options.calibration and _loaded(options.calibration)
    data = reading.data(options, calibration)
    model, init = models.model(options, data, calibration), {label: value(text) for label, text in options.init}
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jirt.ConvergenceWarning)  # the printed result says the same
        result, tables = {"fit": _fit, "sample": _sample}[options.command](options, model, data, init)
    if options.out:
        result.save(options.out / outputs[0], data=options.save_data)
        for name, table in zip(outputs[1:], tables(), strict=True):
            write_csv(table, options.out / name)
        if not options.no_report:
            outputs = [*outputs, result.report(options.out / _REPORT).name]
        elif (options.out / _REPORT).exists():
            print(f"jirt: {_REPORT} in {options.out} is of an earlier result.", file=sys.stderr)
        print(f"\nWrote {', '.join(outputs[:-1])} and {outputs[-1]} in {options.out}")
    return 0 if result.converged else 1


def _fit(options: argparse.Namespace, model: jirt.Model, data: jirt.Data, init: Any) -> _Outcome:
    method = jirt.Quadrature(options.method) if isinstance(options.method, int) else options.method
    fit = jirt.fit(model, data, method=method, init=init, checkpoint=options.checkpoint)
    print(fit.describe(options.se))
    return fit, lambda: [fit.summary(options.se).reset_index(), _named(fit.scores(), data)]


def _sample(options: argparse.Namespace, model: jirt.Model, data: jirt.Data, init: Any) -> _Outcome:
    settings = {
        name: getattr(options, name) for name in ("chains", "warmup", "draws", "seed", "target_accept", "checkpoint")
    }
    posterior = jirt.sample(model, data, init=init, **settings)
    print(posterior)
    return posterior, lambda: [
        posterior.summary().reset_index(),
        _named(posterior.scores(), data),
        posterior.draws().reset_index(),
    ]


def _loaded(path: Path) -> Any:
    """From a folder, the result that was saved last."""
    if path.is_dir():
        saved = [path / _OUTPUTS[command][0] for command in ("fit", "sample")]
        path = max(filter(Path.exists, saved), key=lambda one: one.stat().st_mtime, default=saved[0])
    return jirt.load(path)


def _named(scores: pd.DataFrame, data: jirt.Data) -> pd.DataFrame:
    """Without ids, rows are known by their numbers in the file."""
    return scores if data.id else scores.set_axis(row_numbers(scores.index).rename("row")).reset_index()


def _score(options: argparse.Namespace) -> int:
    result = _loaded(options.fit)
    if not isinstance(result, jirt.Fit | jirt.Posterior):
        raise JirtError(f'"{options.fit}" holds draws from a prior. Scoring needs a fit or a posterior.')
    data = result.read(options.file, **reading.given(options))
    for note in [*data.notes, *["The saved result did not converge."] * (not result.converged)]:
        print(f"jirt: {_in_shell_terms(note)}", file=sys.stderr)
    table = result.scores(data, options.method, options.history)
    if options.plausible:
        drawn = result.plausible_values(data, options.plausible, seed=options.seed)
        table = pd.concat([table, drawn.iloc[:, len(data.key_columns) :]], axis=1)
    table = _named(table, data)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        write_csv(table, options.out / "scores.csv")
        print(f"Wrote scores.csv in {options.out}")
    else:
        sys.stdout.write(csv_text(table).replace(os.linesep, "\n"))
    return 0


def _in_shell_terms(message: str) -> str:
    """Remedies name Python's keywords; here they are options."""
    keywords = "id|time|origin|items|item|response|where|drop|exclude|levels|missing|reverse|reference|weights|sheet"
    pattern = rf"(, )?\b({keywords}|init|fixed|loadings)=(\[[^\]]*\]|\{{[^}}]*\}}|\"[^\"]*\")?"
    message = re.sub(pattern, _as_option, message)
    for python, shell in {
        " to jirt.read": "",
        "Pass it again, as in jirt.load(path, course), or pass the whole model": "Use jirt.load in Python",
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


def _as_option(found: re.Match[str]) -> str:
    comma, name, text = found.groups()
    try:
        given = ast.literal_eval(text or "[]")
    except SyntaxError, ValueError:
        given = []
    if isinstance(given, dict):
        given = [f"{key}={','.join(map(str, as_list(own)))}" for key, own in given.items()]
    start = "" if not comma else " " if text else comma
    return start + shlex.join([f"--{name}", *map(str, as_list(given))])
