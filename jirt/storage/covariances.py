"""A covariance matrix by label: a triangular factor, and entries within items to add."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jirt.inference.uncertainty import Covariance
from jirt.model.labels import Labels
from jirt.numerics.arrays import Ints
from jirt.storage.problems import by_slot


def covariance_record(labels: Labels, covariance: Covariance) -> dict[str, Any]:
    places = by_slot(labels, labels.every, np.arange(len(labels.every)))
    exists = labels.item_rows(labels.exists)
    item, row, column = np.nonzero((covariance.blocks != 0) & exists[:, None] & exists[..., None])
    # Any other factor could have a column for each subject.
    upper: Any = np.linalg.qr(np.nan_to_num(covariance.factor[labels.every].T, posinf=0, neginf=0), mode="r")
    entries = places[item * labels.width + np.array([row, column])]
    return {"factor": upper.T, "entries": entries, "added": covariance.blocks[item, row, column]}


def recorded_covariance(labels: Labels, slots: Ints, record: Mapping[str, Any]) -> Covariance:
    blocks, (row, column) = np.zeros((len(labels.items), labels.width, labels.width)), slots[record["entries"]]
    blocks[row // labels.width, row % labels.width, column % labels.width] = record["added"]
    return Covariance(blocks, by_slot(labels, slots, record["factor"], 0))
