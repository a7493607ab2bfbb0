"""The examples, and the code in the docs."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

from benchmarks import workloads

ROOT = Path(__file__).parents[1]
SHOWN = {
    "binary_models.py": "jirt posterior: converged",
    "encoder.py": r"readings alone: 0\.9[5-9]",
    "leaderboard.py": r"(?s)converged: True.*chosen questions: 0\.9[6-9]",
}


@pytest.fixture(autouse=True)
def in_a_spare_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_the_examples_run(example, capsys):
    runpy.run_path(str(ROOT / "examples" / example))
    assert re.search(SHOWN.get(example, r"jirt fit( \(MAP\))?: converged"), capsys.readouterr().out)


PAGES = [
    "README.md",
    *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")) if "```python" in page.read_text("utf-8")),
]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_in_the_docs_runs(page, tutorial_table):
    ids = tutorial_table["id"]
    table = tutorial_table.assign(arm=np.where(ids % 2, "active", "placebo"), age=ids % 30 + 50, dose=1 + ids % 2)
    table.rename(columns={"time": "week"}).to_csv("trial.csv", index=False)
    scale = workloads.domains(np.random.default_rng(0), 300, 8, 2)
    scale.set_axis([f"{kind}{k}" for k in range(1, 5) for kind in "MD"], axis=1).to_csv("scale.csv", index=False)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names.get("fit", names.get("posterior")).converged
