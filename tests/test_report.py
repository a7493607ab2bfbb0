"""The checks' plots, and the report."""

import base64
import re
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import jirt
from benchmarks import faults

NAMES = {"q0": "<b>x</b>", "q1": r"$\no_such$", "q2": "How often in the last two weeks have you felt like this?"}


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        self.ids |= {value for name, value in attrs if name == "id"}

    def handle_data(self, data):
        self.text += data

    def attention(self):
        return self.text.split("What needs attention")[2].split("Model and data")[0]


@pytest.fixture(scope="module")
def fit():
    model, _, data = faults.trial(np.random.default_rng(0), "Emax course")
    table = data.to_frame().rename(columns=NAMES).assign(id=lambda table: "patient" + table["id"].astype(str))
    return jirt.fit(
        model, jirt.read(table, id="id", time="week", items=list(table.columns.difference(["id", "week", "active"])))
    )


def shown_texts(figure):
    figure.draw_without_rendering()
    ticks = [tick for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) for tick in axis.get_major_ticks()]
    drawn = {
        tick for ax in figure.axes if ax.get_visible() for axis in (ax.xaxis, ax.yaxis) for tick in axis._update_ticks()
    }
    hidden = {tick.label1 for tick in ticks if tick not in drawn}
    texts = {text for text in figure.findobj(Text) if text.get_visible() and text.get_text() and text not in hidden}
    return [(text.get_text(), text.get_window_extent()) for text in texts]


@pytest.mark.parametrize(
    ("check", "options"),
    [
        *((name, {}) for name in ("category_counts", "item_curves", "residuals", "q3", "item_fit", "m2", "person_fit")),
        *((name, {}) for name in ("reliability", "shrinkage", "standard_effects", "person_item_map", "individuals")),
        ("vpc", {"by": "active"}),
        ("vpc", {"kind": "categories", "items": list(NAMES.values())}),
    ],
)
def test_no_labels_overlap(fit, check, options):
    texts = shown_texts(getattr(fit, check)(**options).plot(Figure()))
    assert len(texts) > 3
    assert [(one, other) for (one, box), (other, beside) in combinations(texts, 2) if box.overlaps(beside)] == []


def test_a_check_draws_in_given_axes_and_categories_are_in_order(fit):
    figure, axes = pyplot.subplots(1, 4)
    assert fit.vpc("categories", "q3").plot(axes) is figure
    assert [ax.get_title() for ax in axes] == [f"q3 = {k}" for k in range(1, 5)]
    pyplot.close(figure)


def test_the_report_stands_alone_shows_names_as_text_and_names_no_subject(fit, tmp_path):
    page = Parsed(fit.report(tmp_path / "report.html", by="active"))
    assert "does not reproduce the total score" in page.attention()
    assert "<b>x</b>" in page.text
    assert not page.tags & {"b", "script", "link"}
    assert all(link.startswith("data:") or link[1:] in page.ids for link in page.links)
    pictures = [ElementTree.fromstring(base64.b64decode(link.split(",")[1])) for link in page.links if "," in link]
    drawn = "".join(text for picture in pictures for text in picture.itertext())
    assert len(pictures) > 10
    assert "<b>x</b>" in drawn
    assert not re.search(r"patient\d", page.text + drawn)


def test_a_report_without_subjects_says_so_and_a_failure_leaves_the_old_file(lsat_fit, tmp_path):
    lsat_fit.save(tmp_path / "fit.jirt")
    path = jirt.load(tmp_path / "fit.jirt").report(tmp_path / "report.html")
    assert "without its subjects" in Parsed(path).attention()
    before = path.read_bytes()
    with pytest.raises(jirt.JirtError, match="arm"):
        lsat_fit.report(path, by="arm")
    assert path.read_bytes() == before
    with pytest.raises(jirt.FileError, match=r"\.html"):
        lsat_fit.report(tmp_path / "fit.jirt")


def test_a_report_takes_columns_with_the_checks_own_names_and_adds_no_opposed_items(tmp_path):
    table = faults.trial(np.random.default_rng(0), subjects=60)[2].to_frame()
    table = table.assign(q0=5 - table["q0"]).rename(columns={"active": "category", "week": "start", "id": "lower"})
    data = jirt.read(table, id="lower", time="start", items="q*")
    fit = jirt.fit(jirt.Model(latent=jirt.Linear()), data)
    assert set(fit.vpc("categories", by="category")["category_"]) == {0, 1}
    with pytest.raises(jirt.DataError, match='"lower" of its own'):
        fit.individuals()
    assert "Without q0. Items that run against" in Parsed(fit.report(tmp_path / "report.html", by="category")).text
