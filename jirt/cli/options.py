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

exit status: 0 converged, 1 not converged (the results are still written), 2 bad input"""


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(prog="jirt", description=jirt.__doc__)
    whole.add_argument("--version", action="version", version=f"jirt {jirt.__version__}")
    commands = whole.add_subparsers(required=True, metavar="COMMAND", dest="command")

    add = _command(commands, "fit", "fit a model to a CSV file, by maximum likelihood or MAP").add_argument
    add("--method", type=value, default="auto", metavar="{auto,laplace,N}", help="N is a number of quadrature nodes")
    add("--se", choices=["information", "sandwich"], default="information")

    add = _command(commands, "sample", "draw from a model's posterior by NUTS").add_argument
    add("--chains", type=int, default=4, metavar="N", help="default: 4")
    add("--warmup", type=int, default=1000, metavar="N", help="iterations in each chain (default: 1000)")
    add("--draws", type=int, default=1000, metavar="N", help="in each chain (default: 1000)")
    add("--seed", type=int, default=0, metavar="N")
    add("--target-accept", type=float, metavar="SHARE", help="such as 0.99, if transitions diverge")
    return whole


def _command(commands: Any, name: str, purpose: str) -> Any:
    """A command with the options that all share. Returns the group for its own."""
    command = commands.add_parser(
        name,
        help=purpose,
        description=f"{purpose[0].upper()}{purpose[1:]}, and print the result.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("file", type=Path, metavar="FILE")
    command.add_argument("--out", type=Path, metavar="DIR", help="write the results here, as CSV files")

    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    pairs: dict[str, Any] = {**several, "type": _pair, "default": []}
    add = command.add_argument_group("columns").add_argument
    add("--id", **several, metavar="COLUMN", help="names the subject (default: a subject a row)")
    add("--time", metavar="COLUMN", help="tells a subject's visits apart")
    add("--items", **several, metavar="NAME", help="names, or quoted patterns such as 'score*' (default: all the rest)")
    add("--exclude", **several, metavar="NAME", help="items to leave out")
    add("--item", metavar="COLUMN", help="in a long table, the item's name")
    add("--response", metavar="COLUMN", help="in a long table, the answer")
    add("--where", **pairs, metavar="COLUMN=VALUE", help="keep only these rows")
    add("--missing", **several, type=value, metavar="VALUE", help="values that mean not answered")
    add("--levels", **several, type=value, metavar="VALUE", help="the categories, from low to high; or ITEMS=A,B,C")
    add("--reverse", **several, metavar="NAME", help="items whose categories run from high to low")
    add("--reference", **pairs, metavar="COLUMN=LEVEL", help="a factor's reference level")

    add = command.add_argument_group("model").add_argument
    add(
        "--family",
        **several,
        default=[],
        metavar="[ITEMS=]NAME",
        help=f"{', '.join(FAMILIES)}; for some items as in 'recall*=binomial(10)' (default: graded, which is the 2PL "
        "for two categories)",
    )
    add("--loadings", **several, metavar="TRAIT=ITEMS", help="such as 'motor=M*' mood=q1,q2; or a number to explore")
    add("--link", choices=["logit", "probit"], default="logit")
    add("--form", choices=["difficulty", "intercept"], default="difficulty")
    add("--latent", choices=["static", *COURSES, "visits"], help="default: linear with --time, otherwise static")
    add("--treatment", metavar="FORMULA", help="effects on the slope or change, or on the level of a static trait")
    add("--covariates", metavar="FORMULA", help="effects on the baseline, such as 'age + sex'")
    add("--varying", **several, default=[], metavar="COLUMN", help="covariates that change, and add to the trait")
    add("--visit", metavar="COLUMN", help="names the planned visits, for --latent visits")
    add("--occasion", action=argparse.BooleanOptionalAction, help="let the trait vary from visit to visit")
    add("--slope", choices=["random", "shared"], default="random", help="whether it, or the change, varies by subject")
    add("--correlated", action="store_true", help="let the baseline and the slope correlate")
    add(
        "--scale", choices=["auto", "anchor"], default="auto", help="standardise the baseline, or anchor the first item"
    )
    add("--fixed", **pairs, metavar="LABEL=VALUE", help="parameters to hold")
    add(
        "--priors", **several, default=[], metavar="KEY=PRIOR", help="such as 'a=LogNormal(0, 1)', or the one word weak"
    )

    estimation = command.add_argument_group("estimation")
    estimation.add_argument("--init", **pairs, metavar="LABEL=VALUE", help="starting values")
    return estimation


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f'"{text}" must have the form NAME=VALUE')
    return name, value
