"""`jirt.load`."""

import os
from pathlib import Path
from typing import Any

from jirt.results.assumed import Assumed
from jirt.results.base import Result
from jirt.results.draws import Draws
from jirt.results.fit import Fit
from jirt.results.posterior import Posterior
from jirt.storage import archive

_KINDS: dict[str, type[Result]] = {kind.__name__: kind for kind in (Fit, Posterior, Draws, Assumed)}


def load(path: str | os.PathLike[str], /, *code: Any, **named: Any) -> Any:
    """The result that `save` wrote. Nothing in the file is run.

    If the model has functions, families or modules of your own, pass them again: in any order, by keyword as in
    `course=`, or inside the whole model. They are checked against outputs that were saved.
    """
    record = archive.read(file := Path(path).expanduser())
    with archive.as_damage(file):
        return _KINDS[record["kind"]]._recorded(record, code, named, str(path))
