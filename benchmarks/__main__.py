"""Time jirt beside its peers in one run, check that it reaches their likelihood, and print the ratios.

python -m benchmarks [WORKLOAD...] [--within COMMAND] [--data FOLDER]
"""

import argparse
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks import oracle, timed
from benchmarks.workloads import WORKLOADS

HERE = Path(__file__).parent
NO_CACHE = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}

# The fastest found for each. Newton steps take a nominal model to a wrong point.
NEWTON = 'optimizer = "NR", accelerate = "squarem"'
MIRT_OPTIONS = {"gpcm": f"quadpts = 31, {NEWTON}", "nominal": "quadpts = 31", "domains": NEWTON, "bifactor": NEWTON}


class Unavailable(Exception):
    pass


def last_json(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=NO_CACHE, cwd=HERE.parent)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return json.loads(done.stdout.strip().splitlines()[-1])


def seconds(runs):
    return median(run["seconds"] for run in runs)


class Bench:
    def __init__(self, folder, within, data):
        self.folder, self.within, self.data, self.failed = Path(folder), shlex.split(within), data, False

    def public(self, name):
        if not (self.data / name).exists():
            raise Unavailable(f"{self.data / name} is absent")
        return pd.read_csv(self.data / name)

    def files(self, workload, count):
        """A table for the first call, then `count` fresh ones for warm fits."""
        paths = [self.folder / f"{workload}{seed}.csv" for seed in range(count + 1)]
        for seed, path in enumerate(paths):
            if not path.exists():
                WORKLOADS[workload](np.random.default_rng(seed)).to_csv(path, index=False)
        return paths

    def python(self, program, files):
        if not program.startswith("jirt") and not find_spec(program.partition("-")[0]):
            raise Unavailable(f"{program} is not installed")
        return last_json(sys.executable, "-m", "benchmarks.timed", program, *files)

    def r(self, script, *arguments):
        if not (self.within or shutil.which("Rscript")):
            raise Unavailable("R is not installed")
        return last_json(*self.within, "Rscript", HERE / "peers" / script, *arguments)

    def tmb(self, file, *model, build=HERE.parent / "build" / "tmb"):
        return self.r("tmb.R", file, build, os.cpu_count(), *model)

    def report(self, case, peer, ours, theirs, gains):
        """`gains` are jirt's log-likelihoods less the peer's."""
        behind, gain = bool(min(gains, default=0) < -0.01), f"{min(gains):+14.4f}" if gains else ""
        self.failed |= behind
        print(
            f"{case:28}{peer:13}{seconds(ours):9.3f}{seconds(theirs):9.3f}{seconds(theirs) / seconds(ours):8.1f}x"
            f"{gain}{'  WORSE THAN THE PEER' * behind}",
            flush=True,
        )

    def tutorial(self):
        files = self.files("tutorial", 9)
        # In turns, since the machine's speed drifts and jirt's fits are over in a moment.
        turns = [(self.tmb(file), self.python("jirt-laplace", [files[0], file])[1]) for file in files[1:]]
        theirs, ours = zip(*turns, strict=True)
        gains = [one["loglik"] - other["loglik"] for one, other in zip(ours, theirs, strict=True)]
        self.report("tutorial, laplace, warm", "TMB", ours, theirs, gains)

    def trial(self):
        files = self.files("trial", 1)
        theirs = self.tmb(files[1])
        for program, name in [("jirt-laplace", "laplace"), ("jirt", "default")]:
            ours = [self.python(program, files)[1] for _ in range(3)]
            reached = theirs["loglik"] if name == "laplace" else exact_at_tmb_estimates(files[1], theirs)
            self.report(f"trial, {name}, warm", "TMB", ours, [theirs], [ours[0]["loglik"] - reached])

    def emax(self):
        files = self.files("emax", 1)
        theirs, runs = self.tmb(files[1], "emax"), [self.python("jirt-emax-laplace", files) for _ in range(3)]
        ours = [run[1] for run in runs]
        self.report("Emax, laplace, warm", "TMB", ours, [theirs], [ours[0]["loglik"] - theirs["loglik"]])

    def dosed(self):
        """Compilation counts on both sides. With four steps a day TMB's own error is like jirt's."""
        from benchmarks import courses

        courses.dosed().simulate(1).to_frame().to_csv(file := self.folder / "dosed.csv", index=False)
        theirs = self.tmb(file, "dosed", 4, build=self.folder / "fresh")
        whole = {"seconds": theirs["seconds"] + theirs["compiling"]}
        laplace, default = ([self.python(name, [file, file]) for _ in range(3)] for name in ("jirt-laplace", "jirt"))
        gains = [laplace[0][0]["loglik"] - theirs["loglik"]]
        self.report("ODE, laplace, first call", "TMB", [run[0] for run in laplace], [whole], gains)
        self.report("ODE, laplace, warm", "TMB", [run[1] for run in laplace], [theirs], gains)
        self.report("ODE, default, first call", "TMB", [run[0] for run in default], [whole], [])

    def one_wave(self, workload, peer, points=801):
        """Peers report the likelihood of their own rule, so both sets of estimates are judged by brute force."""
        files = self.files(workload, 3)
        theirs, ours = zip(*[(self.python(peer, files), self.python("jirt", files)) for _ in range(3)], strict=True)
        gains = []
        for file, *fits in zip(files, ours[0], theirs[0], strict=True):
            answers = pd.read_csv(file).to_numpy()
            one, other = (
                oracle.one_wave(answers - answers.min(), fit["a"], np.reshape(fit["b"], (len(fit["a"]), -1)), points)
                for fit in fits
            )
            gains.append(one - other)
        for case, part in [("warm", slice(1, None)), ("first call", slice(1))]:
            runs = ([run for process in side for run in process[part]] for side in (ours, theirs))
            self.report(f"{workload}, {case}", peer, *runs, gains[part])

    def exam(self):
        self.one_wave("exam", "theta-irt")

    def survey(self):
        self.one_wave("survey", "mirt")

    def leaderboard(self):
        self.one_wave("leaderboard", "theta-irt", 2001)

    def timss(self):
        file = self.folder / "timss.csv"
        self.public("timss07_g8_rus_scored.csv").drop(columns="idstud").dropna(axis=1, how="all").to_csv(
            file, index=False
        )
        theirs, ours = self.r("mirt.R", file), [self.python("jirt", [file])[0] for _ in range(3)]
        self.report("TIMSS, first call", "R mirt", ours, [theirs], [ours[0]["loglik"] - theirs["loglik"]])

    def beside_r_mirt(self, case, workload, program, *arguments):
        """Both are judged by jirt's accurate likelihood, since mirt reports that of its own coarse rule."""
        files = self.files(workload, 1)
        theirs = self.r("mirt.R", files[1], *arguments)
        reached = timed.exact_at_mirt_estimates(program, files[1], theirs)
        runs = [self.python(program, files[::-1] + files[1:]) for _ in range(3)]
        for name, place in [("warm", 2), ("first call", 0)]:
            ours = [run[place] for run in runs]
            self.report(f"{case}, {name}", "R mirt", ours, [theirs], [ours[0]["loglik"] - reached])

    def choice(self):
        self.beside_r_mirt("partial credit", "survey", "jirt-partial-credit", "gpcm", "one", MIRT_OPTIONS["gpcm"])
        self.beside_r_mirt("nominal", "survey", "jirt-nominal", "nominal", "one", MIRT_OPTIONS["nominal"])

    def domains(self):
        self.beside_r_mirt("three traits", "domains", "jirt-domains", "graded", "correlated", MIRT_OPTIONS["domains"])

    def bifactor(self):
        self.beside_r_mirt("bifactor", "bifactor", "jirt-bifactor", "graded", "bifactor", MIRT_OPTIONS["bifactor"])

    def effects(self):
        for traits in (6, 12):
            table = WORKLOADS["domains"](np.random.default_rng(1), 1000, 48, traits)
            table.to_csv(file := self.folder / "effects.csv", index=False)
            first, warm = self.python("jirt-domains", [file, file])
            print(f"{traits} traits: {warm['seconds']:.1f} s warm, {first['seconds']:.1f} s first; {warm['rule']}")

    def nuts(self):
        if not find_spec("cmdstanpy") or not (self.within or "CMDSTAN" in os.environ):
            raise Unavailable("CmdStan is not installed, or CMDSTAN does not name it")
        print(f"\n{'effective draws a second':28}     Stan     jirt    ratio  first call    ratio", end="")
        print("  means differ, SDs  divergences")
        tutorial = WORKLOADS["tutorial"](np.random.default_rng(1))
        self.posterior("tutorial, 50 subjects", tutorial[tutorial["id"] <= 50], "tutorial")
        self.posterior("tutorial, 300 subjects", tutorial, "tutorial")
        self.posterior("exam, 2,000 x 30", WORKLOADS["exam"](np.random.default_rng(1), 2000, 30), "two_pl", 3)
        self.posterior("conspiracies", 1 * (self.public("conspiracies.csv").drop(columns="female") >= 4), "two_pl")

    def posterior(self, case, table, model, *prior_sd):
        table.to_csv(file := self.folder / "posterior.csv", index=False)
        script, build = HERE / "peers" / "stan.py", HERE.parent / "build" / "stan"
        stan = last_json(*self.within, sys.executable, script, file, model, build, *prior_sd)
        runs = last_json(sys.executable, "-m", "benchmarks.timed_nuts", file, model, *prior_sd)
        first, *warm = (run["min_ess"] / run["seconds"] for run in runs)
        theirs, ours = stan["ess_per_second"], median(warm)
        means = pd.DataFrame([run["mean"] for run in runs]).mean()
        apart = ((means - pd.Series(stan["mean"])) / pd.Series(stan["sd"])).abs().max(skipna=False)
        differs = not apart < 4 * (1 / stan["min_ess"] + 1 / sum(run["min_ess"] for run in runs)) ** 0.5
        self.failed |= differs
        print(
            f"{case:28}{theirs:9.1f}{ours:9.0f}{ours / theirs:8.1f}x{first:12.0f}{first / theirs:8.1f}x{apart:19.3f}"
            f"{stan['divergences']:9} | {sum(run['divergences'] for run in runs)}"
            f"{'  NOT THE SAME POSTERIOR' * differs}",
            flush=True,
        )

    def cohort(self):
        for workload, count in [("trial", 5), ("cohort", 2)]:
            first, *warm = self.python("jirt", self.files(workload, count))
            print(
                f"{workload}, default: {seconds(warm):.2f} s warm ({seconds(warm) / first['answers'] * 1e9:.0f} ns an "
                f"answer), {first['seconds']:.1f} s on the first call, peak memory {warm[-1]['bytes'] / 1e9:.2f} GB"
            )

    def command(self):
        def wall(*command, cache=""):
            started = time.perf_counter()
            env = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(self.folder / f"cache{cache}")}
            subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True, env=env)
            return time.perf_counter() - started

        fit = "-m", "jirt", "fit", self.files("tutorial", 1)[1], "--id", "id", "--time", "time", "--out", self.folder
        fit += ("--no-report",)
        rounds = [(wall("-c", "import jax, pandas"), wall(*fit, cache=k), wall(*fit, cache=k)) for k in range(5)]
        base, first, later = np.median(rounds, axis=0)
        print(
            f"jirt fit on tutorial: {first:.2f} s the first time ({first / base:.1f} times the {base:.2f} s of "
            f"importing jax and pandas), {later:.2f} s after that ({later / base:.1f} times)"
        )


def exact_at_tmb_estimates(file, tmb):
    import jirt

    params = {f"{name}.{kind}": tmb[kind][k] for k, name in enumerate(["baseline", "slope"]) for kind in ("mean", "sd")}
    for j, (a, cuts) in enumerate(zip(tmb["a"], tmb["b"], strict=True), 1):
        params |= {f"a[score{j}]": a} | {f"b[score{j},{k}|{k + 1}]": b for k, b in enumerate(cuts, 1)}
    return jirt.loglik(jirt.Model(latent=jirt.Linear()), params, jirt.read(file, id="id", time="time"))


def main():
    cases = [
        "tutorial",
        "trial",
        "emax",
        "dosed",
        "exam",
        "survey",
        "leaderboard",
        "timss",
        "choice",
        "domains",
        "bifactor",
    ]
    cases += ["effects", "cohort", "command", "nuts"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(cases)} (default: all)")
    parser.add_argument("--within", default="", help="a prefix that runs commands where R and CmdStan are installed")
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared/data", help="has the public data")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"no such workload: {', '.join(unknown)}")
    print(f"Python {platform.python_version()}, JAX {version('jax')}, {os.cpu_count()} cores\n")
    print(f"{'':28}{'peer':13}{'jirt, s':>9}{'peer, s':>9}{'ratio':>9}{'loglik gain':>14}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.within, options.data)
        for case in options.cases or cases:
            try:
                getattr(bench, case)()
            except Unavailable as reason:
                print(f"{case}: skipped, since {reason}")
    return int(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
