"""A model in formulas that use its own labels."""

from jirt.errors import listing
from jirt.model.problem import Problem

_MOST_LINES = 24


def formulas(problem: Problem) -> list[tuple[str, str]]:
    """What each is for, and the formula."""
    labels, structure, by_formula = problem.labels, problem.structure, dict[str, list[str]]()
    for item in problem.encoding.table_order:
        by_formula.setdefault(labels.families[item].formula, []).append(labels.items[item])
    lines = [(f"Answers y to {listing(items, 4)}", formula) for formula, items in by_formula.items()]
    if not structure.is_apart:
        lines.append(("With several traits", "a × trait is the sum of a[trait] × trait over an item's traits"))
    courses = [
        one.describe().removeprefix("constant at ").replace(" * ", " × ").replace(" ** ", "^")
        for one in problem.encoding.latent.trajectories
    ]
    for k, name in enumerate(labels.traits or ["trait"]):
        noise = " + occasion.sd × z[visit]" * (k in structure.occasions)
        lines.append(("A subject's course", f"{name} = {courses[min(k, len(courses) - 1)]}{noise}"))
    for k, (name, design) in enumerate(zip(structure.path.names, problem.encoding.designs, strict=True)):
        mean = f"log {name}.mean" if structure.logs[k] else f"{name}.mean"
        terms = [
            mean,
            *(f"{name}.{column} × {column}" for column in design.columns[:8]),
            *["…"] * (len(design.columns) > 8),
        ]
        terms += [f"{name}.sd × z[{name}]"] * (k in structure.random)
        lines.append((f"Their {name}", f"{'log ' * structure.logs[k]}{name} = {' + '.join(terms)}"))
    relation = "with the correlations corr[…]" if labels.pairs else "independent"
    return [
        *lines[:_MOST_LINES],
        *[("…", "")] * (len(lines) > _MOST_LINES),
        ("Random effects", f"z ~ Normal(0, 1), {relation}"),
    ]
