import numpy as np
import pandas as pd
import pytest

import jirt

CLEAN = "id,week,arm,q1,q2\n1,0,a,1,0\n1,4,a,2,\n2,0,b,5,1\n2,2.5,b,,1\n3,0,a,2,0\n"
WIDE = {"id": "id", "time": "week", "items": "q*"}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return jirt.read(path, **options)

    return read


def test_a_wide_table(read):
    data = read(CLEAN, **WIDE)
    assert (data.items, data.levels) == (("q1", "q2"), ((1, 2, 5), (0, 1)))
    assert (data.n_subjects, data.n_answers) == (3, 8)
    assert data.counts()["count"].tolist() == [1, 2, 1, 2, 2]
    assert data.to_frame().to_csv(index=False, float_format="%g", lineterminator="\n") == CLEAN
    assert data.subset([3, 1]).to_frame().equals(data.to_frame().iloc[[0, 1, 4]])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("id,week", " id , week "),
        CLEAN.replace(",\n", ",.\n").replace(",,", ",NA,"),
        CLEAN.replace("\n2,0", "\n\n,,,,\n2,0"),
        CLEAN.replace("\n", ",\n"),
    ],
)
def test_files_as_people_save_them(read, text):
    expected = read(CLEAN, **WIDE).to_frame()
    pd.testing.assert_frame_equal(read(text, **WIDE).to_frame().reset_index(drop=True), expected)


@pytest.mark.parametrize("seed", range(5))
def test_long_and_wide_tables_and_arrays_agree(seed):
    rng = np.random.default_rng(seed)
    answers = np.where(rng.random((40, 12)) < 0.2, np.nan, rng.choice(rng.normal(size=4).round(1), (40, 12)))
    wide = pd.DataFrame(answers, columns=[f"item{j}" for j in range(1, 13)])
    wide = wide.assign(id=np.arange(40) // 4, time=rng.random(40), age=np.arange(40) // 4 + 50)
    long = wide.melt(["id", "time", "age"]).dropna().sample(frac=1, random_state=seed)
    frames = (
        data.to_frame().sort_values(["id", "time"], ignore_index=True)
        for data in (
            jirt.read(wide, id="id", time="time", items="item*"),
            jirt.read(long, id="id", time="time", item="variable", response="value"),
        )
    )
    pd.testing.assert_frame_equal(*frames)
    np.testing.assert_array_equal(jirt.read(answers).to_frame().to_numpy(float, na_value=np.nan), answers)


def test_ids_keep_their_spelling_and_may_span_columns(read):
    assert read("id,q\n007,0\n7,1\n", id="id").to_frame()["id"].tolist() == ["007", "7"]
    assert read("site,id,q\nx,1,0\ny,1,1\n", id=["site", "id"]).subset([("y", 1)]).to_frame()["q"].tolist() == [1]


def test_rows_that_nonmem_marks_as_no_answer_are_left_out(read):
    text = "ID,ITEM,DV,mdv\n1,1,0,0\n1,100,7,1\n2,1,1,0\n3,1,0,1\n"
    data = read(text, id="ID", item="ITEM", response="DV")
    assert (data.items, data.n_answers) == (("1",), 2)


def test_options_choose_rows_items_and_categories(read):
    text = "ok,q[1],q2,q3\nY,low,1,-99\nY,high,2,1\nN,mid,3,0\nY,mid,2,0\n"
    levels = {"q[1]": ["low", "mid", "high"]}
    data = read(text, where={"ok": "Y"}, exclude="ok", levels=levels, missing=[-99], reverse="q2")
    assert data.levels == (("low", "mid", "high"), (2, 1), (0, 1))
    assert data.codes.tolist() == [[0, 2, 1], [1, 0, 0], [-1, 1, 0]]


def test_ordered_categoricals_and_booleans():
    ordered = pd.Categorical(["often", "never", None], ["never", "often"], ordered=True)
    table = pd.DataFrame({"q1": ordered, "q2": [True, False, True]})
    before = table.copy()
    assert jirt.read(table).codes.tolist() == [[1, 0, -1], [1, 0, 1]]
    assert table.equals(before)
    long = pd.DataFrame({"id": [1, 2, 3], "item": "q1", "answer": ordered})
    assert jirt.read(long, id="id", item="item", response="answer").levels == (("never", "often"),)


def test_an_items_own_levels_beat_a_pattern(read):
    assert read("x,y\n1,1\n2,2\n", levels={"x": [2, 1], "*": [1, 2]}).levels == ((2, 1), (1, 2))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {**WIDE, "time": "weak"}, 'no column "weak".*Did you mean "week"'),
        (CLEAN, {**WIDE, "items": "z*"}, 'Nothing matches "z\\*"'),
        (CLEAN, {"id": "id", "time": "week"}, 'Item "arm" has the value "a" .row 1.*exclude='),
        (CLEAN, {"id": "id", "items": "q*"}, r"id = 1 \(row 1 and row 2\).*time="),
        (CLEAN, {"time": "week"}, "needs id="),
        (CLEAN, {"id": "id", "item": "arm"}, "needs all of"),
        (CLEAN, {**WIDE, "levels": [0, 1, 2]}, '"q1" has the value 5 in 1 row'),
        (CLEAN, {**WIDE, "where": {"arm": "c"}}, "leaves no row"),
        (CLEAN.replace("5,1", "96,1"), WIDE, r'(?s)"q1" has the value 96 in 1 row \(first: row 3.*missing=\[96\]'),
        ("q\n-9\n1\n7\n", {}, r"missing=\[-9\]"),
        (CLEAN.replace("5,1", "inf,1"), WIDE, '"q1" has the value inf'),
        (CLEAN.replace("2.5", "later"), WIDE, '"week" has the value "later" .row 4'),
        (CLEAN.replace("2.5", ""), WIDE, '"week" has no value in 1 row .first: row 4'),
        (CLEAN.replace("3,0,a", ",0,a"), WIDE, '"id" has no value in 1 row'),
        (CLEAN.replace("q2", "q1"), WIDE, 'Two columns are called "q1"'),
        (CLEAN.replace("1,0,a,1,0", "1,0,a,1,0,9"), WIDE, "line 2"),
        (CLEAN + "4,0,a,1,0,9\n", WIDE, "line 7"),
        ("id,q\n", {}, "no rows"),
        ("", {}, "header"),
        (b"id,q\n\xe9,1\n", {}, "UTF-8"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(read, text, options, message):
    with pytest.raises(jirt.DataError, match=message):
        read(text, **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(jirt.DataError, match="Cannot open"):
        jirt.read(tmp_path / "absent.csv")
