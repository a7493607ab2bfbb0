import numpy as np
import pandas as pd
import pytest

import jirt
from jirt.model.problem import join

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
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace("2.5", '"2,5"'),
        CLEAN.replace(",\n", ",.\n").replace(",,", ",.,").replace(",", "   "),
        CLEAN.encode("utf-16"),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "Study 12, as of May\n\n" + CLEAN,
        "Study 12,,,,\nExported,2024,,,\n,,,,\n" + CLEAN,
        "# one, two, three, four, five\n" + CLEAN.replace("\n3,0", "\n# late\n3,0"),
        "#" + CLEAN,
        "About,,,Answers,\n" + CLEAN,
        CLEAN.replace(
            "q2\n", 'q2\nPerson,Week,Group,"How are\nyou?",Pain\n' + ",".join(['"{""ImportId"":1}"'] * 5) + "\n"
        ),
        CLEAN.replace("q2\n", "q2\n,weeks,,points,points\n"),
        CLEAN.replace(",a,", ", a ,").replace(",1\n", ",1.0 \n").replace("\n2,", "\n2.0,"),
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
        (CLEAN, {**WIDE, "levels": [0, 1, 2]}, '"q1" has the value 5 in row 3'),
        (CLEAN, {**WIDE, "where": {"arm": "c"}}, "leaves no row"),
        (CLEAN.replace("5,1", "96,1"), WIDE, r'(?s)"q1" has the value 96 in 1 row \(first: row 3.*missing=\[96\]'),
        ("q\n-9\n1\n7\n", {}, r"missing=\[-9\]"),
        (CLEAN.replace("5,1", "inf,1"), WIDE, '"q1" has the value inf'),
        (CLEAN.replace("2.5", "later"), WIDE, '"week" has the value "later" .row 4'),
        (CLEAN.replace("2.5", ""), WIDE, '"week" has no value in 1 row .first: row 4'),
        (CLEAN.replace("3,0,a", ",0,a"), WIDE, '"id" has no value in 1 row'),
        (CLEAN.replace("q2", "q1"), WIDE, 'Two columns are called "q1"'),
        (CLEAN.replace("1,0,a,1,0", "1,0,a,1,0,9"), WIDE, "Row 1 .* more fields"),
        (CLEAN + "4,0,a,1,0\n" * 70 + "5,0,a,1,0,9\n", WIDE, "line 77"),
        (CLEAN.replace("2.5", '"1,095"'), WIDE, '"1,095" .row 4.*decimal one or one between thousands'),
        (CLEAN.replace(",", ";").replace("2.5", "2,5").replace(";4;", ";1.095;"), WIDE, '"1.095" .row 2.*thousands'),
        (CLEAN + "Total,0,,10,2\n", WIDE, r"sums up the others: pass drop=\[6\]"),
        (CLEAN + "3,0,a,1,1\n", WIDE, r"row 5 and row 6.*drop=\[6\]"),
        (CLEAN, {}, 'Pass id="id", time="week"'),
        (CLEAN, {**WIDE, "drop": [9]}, "row 9, which the table lacks"),
        ("id q1 q2\n1 1 0\n2   1\n3 0 0\n", {"id": "id"}, "Line 3 .* has 2 fields"),
        (CLEAN[:-5], WIDE, "cut off"),
        ('id,q,note\n1,0,"ill\n2,1,ok\n3,1,70"\n', {"id": "id", "items": "q"}, "row 1 .* runs on over other rows"),
        ("q;x;y\n" + "1;900;2,5\n" * 70 + "0;1.250;3,5\n", {"items": "q"}, '"1.250" .row 71'),
        (CLEAN.replace("2.5", "-99"), {**WIDE, "missing": -99}, '"week" has the missing code -99.* in row 4'),
        ("id,a,b\nA,maybe,later\nB,1,0\nC,0,1\n", {"id": "id"}, '"maybe" .row 1'),
        ("ID,DATE,TIME,ITEM,DV\n1,01/15/2024,9.5,1,2\n", {}, "time of day"),
        ("0,1,1\n1,0,1\n", {}, "has no header"),
        ("q\nlow\nhigh\n", {}, "in order in levels="),
        ("id,a,b\nP1,refused,refused\nP2,1,0\nP3,0,1\n", {"id": "id"}, '"refused" .row 1'),
        ("id,w,q\n1,-1,0\n2,1,1\n", {"id": "id", "weights": "w"}, '"w" is -1 in row 1'),
        (CLEAN, {**WIDE, "weights": "week"}, "4 in row 2, unlike an earlier row"),
        ("id,q\n", {}, "no rows"),
        ("", {}, "header"),
        (b"PK\x03\x04\0\0\x81", {}, "not text"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(read, text, options, message):
    with pytest.raises(jirt.DataError, match=message):
        read(text, **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(jirt.DataError, match="Cannot open"):
        jirt.read(tmp_path / "absent.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_encodings(read, encoding):
    text = "id;Ermüdung\nJosé;très\nZoë;peu \N{EN DASH} 5 €\n"
    data = read(text.encode(encoding), id="id", levels=["peu \N{EN DASH} 5 €", "Très"])
    assert data.to_frame().to_dict("list") == {"id": ["José", "Zoë"], "Ermüdung": ["Très", "peu \N{EN DASH} 5 €"]}


def test_headers_in_another_case(read):
    data = read(CLEAN.replace("id,week,arm,q1,q2", "ID,Week,ARM,q1,Q2"), **WIDE, reference={"arm": "b"})
    assert data.codes.tolist() == read(CLEAN, **WIDE).codes.tolist()
    assert (data.covariate("arm").tolist(), data.reference_of("arm")) == (list("aabba"), "b")
    assert read("q1,Q2,Quality\n0,1,0\n1,0,1\n", items="q*").items == ("q1", "Q2")


@pytest.mark.parametrize(("late", "expected"), [("007", "007"), ("7.10", "7.10"), ("#7", "#7")])
def test_an_id_far_down_keeps_its_spelling(read, late, expected):
    text = "id,q\n" + "".join(f"{k},{k % 2}\n" for k in range(100)) + f"{late},1\n"
    assert read(text, id="id").visits["id"].tolist()[-2:] == ["99", expected]


def test_long_columns_are_coded_as_short_ones():
    rng = np.random.default_rng(0)
    values = [[1, 2, 3], [0, 1], [1, 3], [-1, 0, 1], [0.5, 1], [126, 127, 128], [255, 256, 257]]
    table = pd.DataFrame({f"q{j}": rng.choice([*own, np.nan], 140_000) for j, own in enumerate(values)})
    data = jirt.read(table)
    assert data.levels == tuple(map(tuple, values))
    np.testing.assert_array_equal(data.to_frame().to_numpy(float, na_value=np.nan), table)


DATES = ["2024-01-13", "2024-02-03", "2024-03-01", "2024-01-31"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%d%b%Y",
        "%B %d, %Y",
        "%Y%m%d",
        "%d%b%Y:%H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        None,
    ],
)
def test_dates_as_time(read, form):
    dates = pd.to_datetime(DATES)
    table = pd.DataFrame({"id": [1, 1, 2, 2], "on": dates.strftime(form) if form else dates, "q": [0, 1, 1, 0]})
    data = read(table.to_csv(index=False), id="id", time="on") if form else jirt.read(table, id="id", time="on")
    assert data.times.tolist() == [0, 21, 30, 0]
    assert data.visit_keys().columns.tolist() == ["id", "on", "days"]


def test_serial_dates_and_marks_between_thousands(read):
    data = read('id,date,x,q\n1,45300,"1,200.5",0\n1,45311,\N{MINUS SIGN}2 000,1\n', id="id", time="date", items="q")
    assert (data.times.tolist(), data.visits["x"].tolist()) == ([0, 11], [1200.5, -2000])


def test_dates_count_from_an_origin_and_so_do_doses():
    table = pd.DataFrame({"id": [1, 1, 2, 2], "on": DATES, "start": ["2024-01-10"] * 2 + ["2024-02-01"] * 2, "q": 1})
    doses = jirt.Doses(pd.DataFrame({"id": [1, 2], "on": ["2024-01-12", "2024-02-01"]}), amount=5)
    data = jirt.read(table, id="id", time="on", origin="start", doses=doses)
    assert (data.items, data.times.tolist(), data.doses()["time"].tolist()) == (("q",), [3, 24, 29, -1], [2, 0])


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2024", "03/02/2024"], "order of day, month and year"),
        (["24/01/15", "24/02/16"], "order of day"),
        ([20240115, 20240231], "20240231 .row 2"),
        ([45300, 45311], "serial dates"),
        (["2024-01-02", "2024-03"], '"2024-03" .row 2'),
    ],
)
def test_doubtful_dates_are_refused(dates, message):
    with pytest.raises(jirt.DataError, match=message):
        jirt.read(pd.DataFrame({"id": 1, "on": dates, "q": [0, 1]}), id="id", time="on")


NONMEM = "ID,TIME,ITEM,DV,MDV\n1,0,1,2,0\n1,0,2,.,0\n1,0,100,9,1\n1,4,1,0,0\n2,0,2,1,0\n"


@pytest.mark.parametrize(
    "text",
    [
        NONMEM,
        NONMEM.lower(),
        NONMEM + "C1,8,1,3,0\n",
        "TABLE NO.  1\n" + NONMEM,
        "# A trial of two\n@" + NONMEM.replace(",", " ").replace("\n2 0", "\n#1 8 1 1 0\n2 0"),
        "# ID is the subject\n# " + NONMEM.replace(",", "\t"),
        "TABLE NO.  1\n" + NONMEM.replace(",", "  ").replace("\n1", "\n 1.0000E+00").replace("\n2", "\n 2.0000E+00"),
        "C," + NONMEM.replace("\n", "\n.,").removesuffix(".,") + "C,3,0,1,1,0\n",
    ],
)
def test_nonmem_tables_need_no_options(read, text):
    data = read(text)
    assert (data.items, data.times.tolist(), data.subject.tolist()) == (("1", "2"), [0, 4, 0], [0, 0, 1])
    assert (data.levels, data.codes.tolist()) == (((0, 2), (1,)), [[1, 0, -1], [-1, -1, 0]])


def test_only_comments_are_left_out_of_a_nonmem_table(read):
    assert "Left out row 6, marked C or @" in read(NONMEM + "C1,8,1,3,0\n").notes[0]
    rows = ["1,1,0", "2,1,1", "3,1,0", "C4,1,1"]
    assert read("\n".join(["id,item,dv", *rows]), id="id", item="item", response="dv").n_subjects == 4
    for arms in (["control", "drug"] * 2, ["C", "T"] * 2):
        assert read("\n".join(["c,id,item,dv", *map(",".join, zip(arms, rows, strict=True))])).n_subjects == 4


def test_an_amount_without_flags_is_a_dose(read):
    data = read("ID,TIME,ITEM,AMT,DV\n1,0,1,0,2\n1,1,1,100,0\n1,2,1,0,3\n")
    assert (data.levels, data.doses()["amount"].tolist()) == (((2, 3),), [100])


def test_codes_that_look_like_numbers_or_like_nothing(read):
    long = {"id": "id", "item": "item", "response": "y"}
    assert read("id,item,y\n1,1.1,0\n2,1.10,1\n3,01,1\n", **long).items == ("01", "1.1", "1.10")
    assert read("q\nNA\nS\nA\n", levels=["NA", "S", "A"]).codes.tolist() == [[0, 1, 2]]
    assert read("a,b\n1,1\nNA,NA\n0,0\n").n_subjects == 3
    assert read("site,q\n01,0\n02,1\n", where={"site": ["01", "03"]}).notes[0].startswith("where= lists 1 value")


def test_an_sdtm_table_leads_to_its_call():
    table = pd.DataFrame(
        {"USUBJID": "S1", "QSTESTCD": ["A1", "A2", "A9", "A1"], "QSTEST": ["Sleep", "Mood", "A - Total Score", "Sleep"]}
    ).assign(QSSTRESN=[1, 2, 3, 1], QSDY=[1, 1, 1, 8], QSDRVFL=["", "", "", "Y"])
    with pytest.raises(jirt.DataError, match="CDISC") as error:
        jirt.read(table)
    data = eval(f"jirt.read(table, {str(error.value).partition('Read it with ')[2][:-1]})")
    assert (data.items, data.n_answers, data.time) == (("A1", "A2"), 2, "QSDY")


@pytest.fixture(scope="module")
def scale():
    rng = np.random.default_rng(0)
    answers = np.clip(np.round(rng.normal(3, 0.8, (200, 1)) + rng.normal(0, 0.8, (200, 8))), 1, 5)
    return pd.DataFrame(np.where(rng.random(answers.shape) < 0.03, np.nan, answers)).add_prefix("q")


@pytest.mark.parametrize(
    "total",
    [
        lambda table: table.sum(axis=1),
        lambda table: table.mean(axis=1).round(2),
        lambda table: table["q1"] + table["q4"] + 6 - table["q6"],
    ],
)
def test_a_total_among_the_items(scale, total):
    table = scale.assign(q9=total(scale))
    with pytest.raises(jirt.DataError, match=r'"q9" is a total or mean of .*exclude=\["q9"\]'):
        jirt.read(table, items="q*")
    assert "q9" in jirt.read(table, items=["q*", "q9"]).notes[0]


def test_a_total_is_named_as_it_is_spelt(scale):
    with pytest.raises(jirt.DataError, match=r"""Item "Ann's sum" .*exclude=\["Ann's sum"\]"""):
        jirt.read(scale.assign(**{"Ann's sum": scale.sum(axis=1)}))


def test_a_wide_item_that_follows_the_others_is_no_total(scale):
    noisy = scale.sum(axis=1) + np.random.default_rng(1).integers(-1, 2, len(scale))
    assert not jirt.read(scale.assign(q9=noisy)).notes


@pytest.mark.parametrize(
    ("value", "message"),
    [(2.5, "2.5 in row 8, but most .* whole"), (9, r"9 in row 8, apart .*missing=\[9\]"), (-1, "-1 in"), (44, "44 in")],
)
def test_a_stray_value_in_an_ordinal_item(scale, value, message):
    table = scale.assign(q3=scale["q3"].mask(scale.index == 7, value))
    with pytest.raises(jirt.DataError, match=message):
        jirt.fit(jirt.Model(), jirt.read(table))
    assert join(jirt.Model(), jirt.read(table, levels=sorted([1, 2, 3, 4, 5, value]))).labels.categories.max() == 6


def test_an_id_that_repeats_among_the_items(scale):
    with pytest.raises(jirt.DataError, match=r'"who" .* looks like an id'):
        jirt.fit(jirt.Model(), jirt.read(scale.assign(who=np.arange(200) // 4)))


def test_row_names_are_no_item(read, scale):
    assert read(scale.to_csv()).items == tuple(scale)


def test_too_many_items_are_refused_before_they_fill_memory():
    table = pd.DataFrame({"id": range(210_000), "item": range(210_000), "answer": 1})
    with pytest.raises(jirt.DataError, match="the limits are"):
        jirt.read(table, id="id", item="item", response="answer")
    sparse = jirt.read(table[:60_000], id="id", item="item", response="answer")
    with pytest.raises(jirt.DataError, match="a cell for each of 60,000 visits"):
        sparse.to_frame()
