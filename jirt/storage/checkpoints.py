"""A folder in which a long computation keeps its progress."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jirt.data.entries import Entries
from jirt.errors import FileError
from jirt.model.problem import Problem
from jirt.numerics.hosts import from_each, rank
from jirt.storage import archive
from jirt.version import __version__


class Checkpoints:
    """Files are named by a hash of the task, so several tasks can share a folder. Among hosts, the first keeps them."""

    def __init__(self, folder: str | os.PathLike[str], problem: Problem, *settings: Any) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise FileError(f'checkpoint= must name a folder, as in "checkpoints"; not {folder!r}.')
        study, families = problem.study, [family.describe(2) for family in problem.encoding.families]
        answers = vars(study.answers) if isinstance(study.answers, Entries) else study.answers
        arrays: list[Any] = [answers, study[1:7], study.events and study.events.steps, problem.fixed]
        priors = problem.model.priors
        if not isinstance(priors, str):  # their kinds and their numbers
            arrays.append(list(priors.values()))
            settings += tuple((key, type(one).__name__) for key, one in priors.items())
        described = __version__, problem.labels.names, families, problem.model.scale, priors == "weak", settings
        mark = hashlib.sha256(repr(described).encode())
        for array in jax.tree.leaves(arrays):
            mark.update(np.ascontiguousarray(array))
        self._folder, self._mark = Path(folder).expanduser(), mark.hexdigest()[:16]
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f'Cannot make the folder "{folder}": {error.strerror}. Choose another.') from error

    def keep(self, name: str, state: Mapping[str, Any]) -> None:
        if rank()[0] == 0:
            archive.write(self._path(name), {"jirt": __version__, "state": state})

    def recall(self, name: str) -> dict[str, Any] | None:
        path = self._path(name)
        raw = path.read_bytes() if rank()[0] == 0 and path.exists() else b""
        raw = from_each(np.frombuffer(raw, np.uint8))[0].tobytes()
        try:
            return archive.unpacked(raw, path)["state"] if raw else None
        except FileError as error:
            raise FileError(f'The checkpoint "{path}" is damaged. Delete it, and its work is done again.') from error

    def _path(self, name: str) -> Path:
        return self._folder / f"{self._mark}-{name}.checkpoint"
