"""`jirt.read_parts`: a study whose subjects are spread over the hosts of a cluster."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jirt.data.joined import joined
from jirt.data.names import column_named
from jirt.data.read import read, weighted
from jirt.data.table import Data
from jirt.errors import DataError, JirtError
from jirt.numerics.hosts import from_each, together
from jirt.storage import archive
from jirt.storage.tables import data_record, recorded_data


def read_parts(source: Any, **options: Any) -> Data:
    """Read this host's subjects, and join them to those that the other hosts read. `jirt.fit` then shares its work out.

    Call it on every host after `jax.distributed.initialize()`, with the same options, which are those of `jirt.read`.
    """
    try:
        own = read(source, **options)
        message: dict[str, Any] = {"data": data_record(own, {}, (), with_rows=True)}
    except JirtError as error:  # or the others would wait for this host
        message = {"error": str(error)}
    with together(True):
        messages = from_each(np.frombuffer(archive.packed(message), np.uint8))
    parts = []
    for host, raw in enumerate(messages):
        if "error" in (message := archive.unpacked(raw.tobytes(), Path(f"host {host}"))):
            raise DataError(f"On host {host}: {message['error']}")
        parts.append(recorded_data(message["data"]))
    data = joined(parts)
    if options.get("weights") is not None:
        data = weighted(data, column_named(data.visits, options["weights"], "weights"))
    return replace(data, is_shared=True)
