"""Formulas from a file. formulaic evaluates them as Python, so only arithmetic and known transforms get through."""

import ast
import builtins
import re
from typing import Any

lazy import formulaic
lazy from formulaic import ModelSpec
lazy from formulaic.parser.types import Factor

from jirt.data.covariates import Design

_FUNCTIONS = re.compile(
    r"C|I|Q|center|scale|standardize|poly|bs|cc|cr|cs|log|log2|log10|exp|exp2|exp10|abs|Treatment|Sum|Helmert|Diff|Poly"
    r"|contr\.(treatment|sum|helmert|diff|poly|SAS)"
    r"|np\.(log|log1p|log2|log10|exp|expm1|sqrt|square|power|abs|sign|minimum|maximum|clip|where|sin|cos|tanh|floor|round)"
)
# formulaic gives such a name an alias. Any other in backticks, such as `for`, it would put into the code as it is.
_QUOTED_NAME = re.compile(r"`[^\W_]\w*[ .()/%-][\w .()/%-]*`")
_TEXT = re.compile(r"[\w .,:;<>=+/%()-]*")
_HARMLESS = (
    *(ast.Expression, ast.Load, ast.List, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


def is_harmless(formula: str) -> bool:
    if re.fullmatch(r"[\w\s+:*]*", formula):
        return True
    try:  # parsing evaluates nothing
        factors = [factor for term in formulaic.Formula(formula) for factor in term.factors]
        code = [factor.expr for factor in factors if factor.eval_method.value == "python"]
        if any("`" in text and ("'" in text or '"' in text) for text in code):
            return False
        trees = [ast.parse(_QUOTED_NAME.sub(" column ", text), mode="eval") for text in code]
    except formulaic.errors.FormulaicError, SyntaxError, AttributeError:
        return False
    return not any("#" in text or "\\" in text for text in code) and all(
        _is_harmless(node) for tree in trees for node in ast.walk(tree)
    )


def _is_harmless(node: ast.AST) -> bool:
    if isinstance(node, ast.Call | ast.Attribute):
        return bool(_FUNCTIONS.fullmatch(ast.unparse(node.func if isinstance(node, ast.Call) else node)))
    if isinstance(node, ast.Constant):  # formulaic pastes a call's text into more code
        return isinstance(node.value, int | float | None) or (
            isinstance(node.value, str) and bool(_TEXT.fullmatch(node.value))
        )
    if isinstance(node, ast.Name | ast.keyword):
        name = node.id if isinstance(node, ast.Name) else node.arg or "_"
        return not name.startswith("_") and (
            isinstance(node, ast.keyword) or name == "abs" or not hasattr(builtins, name)
        )
    return isinstance(node, _HARMLESS)


def design_record(design: Design) -> dict[str, Any]:
    if design.spec is None:
        return {}
    encoders = design.spec.encoder_state.items()
    return {
        "columns": design.columns,
        "variables": design.variables,
        "factors": dict(design.factors),
        "transforms": dict(design.spec.transform_state),
        "categories": {name: list(state["categories"]) for name, (_, state) in encoders if "categories" in state},
    }


def recorded_design(formula: str, record: dict[str, Any]) -> Design:
    """The `formula` is the model's, which is harmless or the user's own."""
    if not record:
        return Design("")
    encoders = {name: (Factor.Kind.CATEGORICAL, {"categories": own}) for name, own in record["categories"].items()}
    spec = ModelSpec(formula=formula, transform_state=record["transforms"], encoder_state=encoders, output="numpy")
    factors = tuple((name, tuple(levels)) for name, levels in record["factors"].items())
    return Design(formula, tuple(record["columns"]), spec, factors, tuple(record["variables"]))
