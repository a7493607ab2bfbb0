"""What the `jirt` command accepts."""

import argparse
from pathlib import Path
from typing import Any

import jirt
from jirt.cli.models import COURSES, FAMILIES, value

_EXAMPLE = """examples:
  jirt fit exam.csv --id student --out results/
  jirt fit trial.csv --id id --time week --items 'score*' --treatment arm --reference arm=placebo --out results/
  jirt fit scale.csv --id id --loadings 'motor=M*' 'mood=D*' --family 'falls=count' partial-credit
  jirt sample exam.csv --id student --family 3pl --priors 'a=LogNormal(0, 0.5)' 'c=Beta(5, 17)' --out results/
  jirt score results/fit.jirt new.csv

exit status: 0 converged, 1 not converged (the results are still written), 2 bad input"""

_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" must have the form NAME=VALUE')
    return name, value


_PAIRS: dict[str, Any] = {**_SEVERAL, "type": _pair, "default": []}


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(prog="jirt", description=jirt.__doc__)
    whole.add_argument("--version", action="version", version=f"jirt {jirt.__version__}")
    commands = whole.add_subparsers(required=True, metavar="COMMAND", dest="command")

    add = _command(commands, "fit", "fit a model to a table, by maximum likelihood or MAP").add_argument
    add("--method", type=value, default="auto", metavar="{auto,laplace,N}", help="N is a number of quadrature nodes")
    add("--se", choices=["information", "sandwich"], help="default: the first, unless there are sampling weights")

    add = _command(commands, "sample", "draw from a model's posterior by NUTS").add_argument
    add("--chains", type=int, default=4, metavar="N", help="default: 4")
    add("--warmup", type=int, default=1000, metavar="N", help="iterations in each chain (default: 1000)")
    add("--draws", type=int, default=1000, metavar="N", help="in each chain (default: 1000)")
    add("--seed", type=int, default=0, metavar="N")
    add("--target-accept", type=float, metavar="SHARE", help="such as 0.99, if transitions diverge")

    command = _parser(commands, "score", "score a table with a saved fit or posterior, and print the scores as CSV")
    add = command.add_argument
    add("fit", type=Path, metavar="FIT", help="a saved file, or the folder that --out wrote")
    add("file", type=Path, metavar="FILE")
    add("--out", type=Path, metavar="DIR", help="write scores.csv here instead")
    add("--method", choices=["eap", "map", "wle"], default="eap", help="posterior mean or mode, or Warm's estimate")
    add("--history", choices=["all", "past", "visit"], default="all", help="which of a subject's answers count")
    add("--plausible", type=int, default=0, metavar="N", help="add so many plausible values")
    add("--seed", type=int, default=0, metavar="N", help="of the plausible values")
    _columns(command, "only where they differ from those that the fit was read with")
    _parser(commands, "info", "print the versions, the devices and the cache folder")
    return whole


def _command(commands: Any, name: str, purpose: str) -> Any:
    """A command with the options that all share. Returns the group for its own."""
    command = _parser(commands, name, f"{purpose}, and print the result")
    command.add_argument("file", type=Path, metavar="FILE", help="text, Excel, Parquet, SPSS, Stata or SAS")
    command.add_argument("--out", type=Path, metavar="DIR", help="save the result here, with CSV tables and a report")
    command.add_argument("--no-report", action="store_true", help="leave out report.html, which takes some seconds")
    command.add_argument("--checkpoint", type=Path, metavar="DIR", help="keep progress here, and go on from it")
    command.add_argument("--save-data", action="store_true", help="keep the subjects' rows in the saved result")

    add = _columns(command)
    add("--levels", **_SEVERAL, type=value, metavar="VALUE", help="the categories, from low to high; or ITEMS=A,B,C")
    add("--reverse", **_SEVERAL, metavar="NAME", help="items whose categories run from high to low")
    add("--reference", **_PAIRS, metavar="COLUMN=LEVEL", help="a factor's reference level")
    add("--weights", metavar="COLUMN", help="subjects' counts, or their sampling weights")

    add = command.add_argument_group("model").add_argument
    add(
        "--family",
        **_SEVERAL,
        default=[],
        metavar="[ITEMS=]NAME",
        help=f"{', '.join(FAMILIES)}; for some items as in 'recall*=binomial(10)' (default: graded, which is the 2PL "
        "for two categories)",
    )
    add("--loadings", **_SEVERAL, metavar="TRAIT=ITEMS", help="such as 'motor=M*' mood=q1,q2; or a number to explore")
    add("--link", choices=["logit", "probit"], default="logit")
    add("--form", choices=["difficulty", "intercept"], default="difficulty")
    add(
        "--latent", choices=["static", *COURSES, "visits"], help="default: linear if the times differ, otherwise static"
    )
    add("--treatment", metavar="FORMULA", help="effects on the slope or change, or on the level of a static trait")
    add("--covariates", metavar="FORMULA", help="effects on the baseline, such as 'age + sex'")
    add("--varying", **_SEVERAL, default=[], metavar="COLUMN", help="covariates that change, and add to the trait")
    add("--visit", metavar="COLUMN", help="names the planned visits, for --latent visits")
    add("--occasion", action=argparse.BooleanOptionalAction, help="let the trait vary from visit to visit")
    add("--slope", choices=["random", "shared"], default="random", help="whether it, or the change, varies by subject")
    add("--correlated", action="store_true", help="let the baseline and the slope correlate")
    add(
        "--scale", choices=["auto", "anchor"], default="auto", help="standardise the baseline, or anchor the first item"
    )
    add("--calibration", type=Path, metavar="FIT", help="hold the items at their values in this saved result")
    add("--fixed", **_PAIRS, metavar="LABEL=VALUE", help="parameters to hold")
    add(
        "--priors",
        **_SEVERAL,
        default=[],
        metavar="KEY=PRIOR",
        help="such as 'a=LogNormal(0, 1)', or the one word weak",
    )

    estimation = command.add_argument_group("estimation")
    estimation.add_argument("--init", **_PAIRS, metavar="LABEL=VALUE", help="starting values")
    return estimation


def _parser(commands: Any, name: str, purpose: str) -> Any:
    style: Any = {"epilog": _EXAMPLE, "formatter_class": argparse.RawDescriptionHelpFormatter}
    return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", **style)


def _columns(command: Any, note: str | None = None) -> Any:
    add = command.add_argument_group("columns", note).add_argument
    add("--id", **_SEVERAL, metavar="COLUMN", help="names the subject (default: a subject a row)")
    add("--time", metavar="COLUMN", help="numbers or dates that tell a subject's visits apart")
    add("--origin", metavar="COLUMN", help="the dates from which days are counted (default: each subject's first)")
    add(
        "--items", **_SEVERAL, metavar="NAME", help="names, or quoted patterns such as 'score*' (default: all the rest)"
    )
    add("--exclude", **_SEVERAL, metavar="NAME", help="items to leave out")
    add("--item", metavar="COLUMN", help="in a long table, the item's name")
    add("--response", metavar="COLUMN", help="in a long table, the answer")
    add("--where", **_PAIRS, metavar="COLUMN=VALUE", help="keep only these rows")
    add("--drop", **_SEVERAL, type=int, metavar="ROW", help="rows to leave out, counted from 1 below the header")
    add("--missing", **_SEVERAL, type=value, metavar="VALUE", help="values that mean not answered; or ITEMS=A,B")
    add("--sheet", metavar="NAME", help="of an Excel file")
    return add
