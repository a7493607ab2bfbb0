"""Several devices and hosts, checkpoints and interrupts."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import LogNormal

import jirt
from jirt.cli import main
from jirt.data.joined import joined
from jirt.inference.objective import Objective
from jirt.sampling import run
from tests import worker


@pytest.fixture
def folder(tmp_path):
    for host, part in enumerate(worker.parts()):
        part.to_csv(tmp_path / f"part{host}.csv", index=False)
    pd.concat(worker.parts()).to_csv(tmp_path / "whole.csv", index=False)
    return tmp_path


@pytest.fixture(scope="module")
def alone():
    return jirt.fit(worker.MODEL, jirt.read(pd.concat(worker.parts()), **worker.OPTIONS))


def finished(*commands):
    env = os.environ | {"JAX_PLATFORMS": "cpu"}
    options = {"cwd": Path(__file__).parents[1], "env": env, "text": True, "stdout": -1, "stderr": -1}
    processes = [
        subprocess.Popen([sys.executable, "-m", "tests.worker", *map(str, one)], **options) for one in commands
    ]
    try:
        return [(*process.communicate(timeout=300), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def on_two_hosts(folder, fate="lives"):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    return finished([folder, 0, port], [folder, 1, port, fate])


def assert_same(ended, fit, tolerance):
    out, errors, status = ended
    assert status == 0, errors
    found, expected = json.loads(out.splitlines()[-1]), worker.outcome(fit)
    ours, theirs = pd.DataFrame(found["summary"]), pd.DataFrame(expected["summary"])
    pd.testing.assert_series_equal(ours["estimate"], theirs["estimate"], rtol=0, atol=tolerance)
    pd.testing.assert_series_equal(ours["se"], theirs["se"], rtol=100 * tolerance)
    np.testing.assert_allclose(found["scores"], expected["scores"], atol=10 * tolerance)
    return found


def test_two_devices_give_the_estimates_of_one(folder, alone):
    assert "2 × CPU" in assert_same(*finished([folder]), alone, 1e-8)["text"]


def test_two_hosts_give_the_estimates_of_one(folder, alone):
    for ended in on_two_hosts(folder):
        assert "2 hosts" in assert_same(ended, alone, 1e-8)["text"]


def test_a_killed_host_stops_the_other_and_the_fit_goes_on_from_its_checkpoint(folder, alone):
    (_, errors, status), _ = on_two_hosts(folder, "killed")
    assert status != 0
    assert "Another host has stopped" in errors
    for ended in on_two_hosts(folder):
        assert assert_same(ended, alone, 2e-4)["lowest"] > alone.loglik - 1


def test_parts_are_joined_with_one_coding_or_refused():
    first, second = worker.parts()
    options = {"id": "id", "time": "time", "items": "score*", "reverse": "score1"}
    parts = jirt.read(first.drop(columns="score6"), **options), jirt.read(second, **options)
    whole = jirt.read(pd.concat([first.drop(columns="score6"), second]), **options)
    assert joined(parts).levels == whole.levels
    pd.testing.assert_frame_equal(joined(parts).to_frame(), whole.to_frame())
    with pytest.raises(jirt.DataError, match="Subject 101 is in two parts"):
        joined([parts[1], parts[1]])
    with pytest.raises(jirt.DataError, match="Subject 101 is in two parts"):
        joined([parts[1], jirt.read(second.assign(id=second["id"].astype(str).replace("300", "x")), **options)])


def interrupt(monkeypatch, owner, name, after):
    """Returns the list of calls."""
    calls, function = [], getattr(owner, name)

    def counted(*arguments):
        calls.append(None)
        if len(calls) == after + 1:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_an_interrupt_leaves_the_best_point_and_a_checkpoint(lsat, lsat_fit, monkeypatch, tmp_path):
    interrupt(monkeypatch, Objective, "at", 4)
    with pytest.raises(jirt.Interrupted) as stop:
        jirt.fit(jirt.Model(), lsat, checkpoint=tmp_path)
    assert jirt.loglik(jirt.Model(), stop.value.params, lsat) == pytest.approx(stop.value.loglik)
    assert lsat_fit.loglik - 1 < stop.value.loglik < lsat_fit.loglik
    for options in ({"checkpoint": tmp_path}, {"init": stop.value.params}):
        np.testing.assert_allclose(jirt.fit(jirt.Model(), lsat, **options).params, lsat_fit.params, atol=1e-3)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(jirt.FileError, match="Delete it"):
        jirt.fit(jirt.Model(), lsat, checkpoint=tmp_path)
    for other in (jirt.Model(jirt.Rasch()), jirt.Model(priors={"a": LogNormal(0, 1)})):
        assert jirt.fit(other, lsat, checkpoint=tmp_path).converged


def test_chains_go_on_from_a_checkpoint_to_the_same_draws_unless_the_density_has_changed(lsat, monkeypatch, tmp_path):
    def sampled(**options):
        return jirt.sample(jirt.Model(), lsat, chains=2, warmup=200, draws=600, **options).draws()

    whole = interrupt(monkeypatch, run, "advance", -1)
    expected, needed = sampled(), len(whole)
    calls = interrupt(monkeypatch, run, "advance", needed - 2)
    with pytest.raises(KeyboardInterrupt):
        sampled(checkpoint=tmp_path)
    pd.testing.assert_frame_equal(sampled(checkpoint=tmp_path), expected)
    assert len(calls) == needed + 1
    monkeypatch.setattr("jirt.model.weak._WIDE", 2.0)  # a change that the files' names do not show
    interrupt(monkeypatch, run, "advance", 0)
    with pytest.raises(KeyboardInterrupt):
        sampled(checkpoint=tmp_path)


def test_the_command_prints_the_machine_and_the_point_that_an_interrupt_left(folder, monkeypatch, capsys):
    monkeypatch.setattr("jirt.cli.keep_compiled_programs", lambda: None)
    assert main(["info"]) == 0
    assert f"jirt           {jirt.__version__}\n" in capsys.readouterr().out
    interrupt(monkeypatch, Objective, "at", 2)
    arguments = [folder / "whole.csv", "--id", "id", "time", "--items", "score*", "--checkpoint", folder / "kept"]
    assert main(["fit", *map(str, arguments)]) == 130
    assert "\na[score1]," in capsys.readouterr().out
    assert any((folder / "kept").iterdir())
