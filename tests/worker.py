"""One process of a test that needs several devices or hosts: python -m tests.worker FOLDER [HOST PORT [FATE]]"""

import json
import os
import signal
import sys
from pathlib import Path

import jax
import numpy as np

import jirt
import jirt.model.placing
from benchmarks import workloads
from jirt.inference.journal import Journal

MODEL = jirt.Model(latent=jirt.Linear(slope=jirt.Random("arm")))
OPTIONS = {"id": "id", "time": "time", "items": "score*", "weights": "w"}


def parts():
    """The first has no top category, and each lacks an arm that the other has."""
    table = workloads.trial(np.random.default_rng(0), 300, 6, 4)
    table["arm"] = np.where(table["id"] % 2, "placebo", np.where(table["id"] > 100, "high", "low"))
    table["w"] = 1 + table["id"] / 300
    first = table[table["id"] <= 100]
    return first.assign(score1=first["score1"].clip(upper=4)), table[table["id"] > 100]


def outcome(fit):
    return {"summary": fit.summary()[["estimate", "se"]].to_dict(), "scores": fit.scores()["trait"].tolist()}


def main(folder, host=None, port=None, fate=None):
    jirt.model.placing._CELLS = 1 << 11  # several blocks
    if host is None:
        jax.config.update("jax_num_cpu_devices", 2)
        with jax.default_device("cpu"):
            fit = jirt.fit(MODEL, jirt.read(Path(folder, "whole.csv"), **OPTIONS))
    else:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            2,
            int(host),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=10,
        )
        steps, note = set(), Journal.note

        def counted(journal, point, rule):
            note(journal, point, rule)
            steps.add(point.value)
            if fate == "killed" and len(steps) == 6:
                os.kill(os.getpid(), signal.SIGKILL)

        Journal.note = counted
        data = jirt.read_parts(Path(folder, f"part{host}.csv"), **OPTIONS)
        fit = jirt.fit(MODEL, data, checkpoint=Path(folder, "checkpoints"))
    print(json.dumps(outcome(fit) | {"text": repr(fit), "lowest": min(steps) if host else None}))


if __name__ == "__main__":
    main(*sys.argv[1:])
