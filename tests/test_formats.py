"""One table in every format, written by another library than the one that reads it where there is one."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow
import pyreadstat
import pytest
from scipy import sparse

import jirt

TABLE = pd.DataFrame(
    {
        "id": ["007", "007", "7", "7"],
        "seen": pd.to_datetime(["2024-01-01", "2024-01-15", "2024-02-01", "2024-03-01"]),
        "arm": ["a", "a", "b", "b"],
        "q1": [1, 2, np.nan, 3],
        "q2": [0.0, 1, 1, 0],
    }
)
WRITERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_csv(index=False).encode())),
    "tsv": lambda path: TABLE.to_csv(path, sep="\t", index=False),
    "xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda path: polars.from_pandas(TABLE).write_parquet(path),
    "feather": TABLE.to_feather,
    "dta": lambda path: TABLE.to_stata(path, write_index=False),
    "sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "XPT": lambda path: pyreadstat.write_xport(TABLE, path),
}
OPTIONS = {"id": "id", "time": "seen", "items": "q*"}


def check(data):
    assert (data.levels, data.codes.tolist()) == (((1, 2, 3), (0, 1)), [[0, 1, -1, 2], [0, 1, 1, 0]])
    assert data.visits[["id", "arm", "days"]].to_dict("list") == {
        "id": ["007", "007", "7", "7"],
        "arm": list("aabb"),
        "days": [0, 14, 0, 29],
    }


@pytest.mark.parametrize("suffix", WRITERS)
def test_files(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"table.{suffix}")
    check(jirt.read(path, **OPTIONS))


def test_a_sas_data_set():
    """Three made-up rows, written by R's haven, since no Python library writes the format."""
    data = jirt.read(Path(__file__).with_name("visits.sas7bdat"), **OPTIONS)
    assert (data.codes.tolist(), data.times.tolist()) == ([[0, -1, 1], [0, 1, 1]], [0, 14, 0])


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "parquet", "dta", "sav", "xpt", "sas7bdat"])
def test_a_file_that_is_not_what_it_says(suffix, tmp_path):
    TABLE.to_csv(path := tmp_path / f"table.{suffix}", compression=None)
    with pytest.raises(jirt.DataError, match="damaged, or have the wrong extension"):
        jirt.read(path)


@pytest.mark.parametrize(("suffix", "package"), [("xlsx", "python-calamine"), ("sav", "pyreadstat"), ("pq", "pyarrow")])
def test_a_missing_reader_is_named(suffix, package, tmp_path, monkeypatch):
    (path := tmp_path / f"table.{suffix}").touch()
    monkeypatch.setitem(sys.modules, package.replace("-", "_"), None)
    with pytest.raises(jirt.DataError, match=f"pip install {package}"):
        jirt.read(path)


@pytest.mark.parametrize(
    "source", [polars.from_pandas(TABLE), polars.from_pandas(TABLE).lazy(), pyarrow.table(TABLE), TABLE.set_index("id")]
)
def test_tables_in_memory(source):
    check(jirt.read(source, **OPTIONS))


def test_a_polars_enum_gives_the_order():
    answers = polars.Series(["often", "never", None], dtype=polars.Enum(["never", "at times", "often"]))
    assert jirt.read(polars.DataFrame({"q": answers})).codes.tolist() == [[2, 0, -1]]


def test_the_sheet_is_found_or_asked_for(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"name": ["q1", "q2"], "wording": ["Sleep", "Pain"]}).to_excel(
            book, sheet_name="Codes", index=False
        )
        TABLE.to_excel(book, sheet_name="Data", index=False)
    check(jirt.read(path, **OPTIONS))
    with pytest.raises(jirt.DataError, match=r"several tables\. Its sheets are Codes, Data"):
        jirt.read(path, items="q*")
    assert jirt.read(path, items="q*", sheet="data").n_answers == 7


def test_spss_labels_and_missing_codes(tmp_path):
    table = pd.DataFrame({"arm": [2, 1, 2, 1], "q1": [1, 3, 99, 2], "q2": [1, 2, 3, 2]})
    labels = {"arm": {1: "placebo", 2: "active"}, "q1": {1: "never", 2: "at times", 3: "often", 99: "refused"}}
    labels["q2"] = {1: "no", 2: "yes", 3: "Don't know"}
    pyreadstat.write_sav(table, path := tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"q1": [99]})
    with pytest.raises(jirt.DataError, match='"q2" has the value 3, labelled "Don\'t know", in row 3'):
        jirt.read(path, items="q*")
    data = jirt.read(path, items="q*", missing=["don't know"], reference={"arm": 2})
    assert data.codes.tolist() == [[0, 2, -1, 1], [0, 1, -1, 1]]
    assert (data.visits["arm"].cat.categories.tolist(), data.reference) == (["placebo", "active"], {"arm": "active"})
    turned = jirt.read(path, items="q1", levels=["often", "at times", "never"], where={"arm": "placebo"})
    assert turned.codes.tolist() == [[0, 1]]


def test_a_fit_keeps_value_labels(tmp_path):
    table = jirt.datasets.lsat7().assign(arm=np.arange(1000) % 2 + 1)
    labels = {"arm": {1: "placebo", 2: "active"}, "q1": {0: "no", 1: "yes"}}
    pyreadstat.write_sav(table, path := tmp_path / "a.sav", variable_value_labels=labels)
    jirt.fit(jirt.Model(latent=jirt.Static(jirt.Random("arm"))), jirt.read(path, items="q*")).save(tmp_path / "fit")
    fit = jirt.load(tmp_path / "fit")
    assert fit.scores({"arm": 2, "q1": 1}).equals(fit.scores({"arm": "active", "q1": "Yes"}))
    pyreadstat.write_sav(table, path, variable_value_labels={"q1": {0: "yes", 1: "no"}})
    with pytest.raises(jirt.DataError, match='"q1" codes "yes" as 0, but the fit had it as 1'):
        fit.scores(path)


def test_sparse_arrays_hold_the_answers_that_they_store():
    stored = sparse.csr_array(([0, 1, 1], ([0, 1, 2], [0, 0, 1])), (3, 2))
    assert jirt.read(stored, levels=[0, 1]).codes.tolist() == [[0, 1, -1], [-1, -1, 1]]
    with pytest.raises(jirt.DataError, match="stores only ones"):
        jirt.read(sparse.csr_array(np.eye(3)))
    assert "not answered" in jirt.read(sparse.csr_array(np.diag([1, 2, 2]))).notes[0]
