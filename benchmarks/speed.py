"""The time of a posterior beside QuaPy's: python benchmarks/speed.py QUAPY_PYTHON

Precomputed scores, 2,000 labelled and 1,000 test rows. Times are medians, after a first call.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arviz as az
import numpy as np
from peers import methods_for, run_quapy
from score_pools import pool

from bayesquant import BayesianQuantifier

REPEATS = 5
FIRST_POSTERIOR = """
import sys, numpy as np
from bayesquant import BayesianQuantifier
data = np.load(sys.argv[1])
print(BayesianQuantifier("precomputed").fit(data["X"], data["y"]).posterior(data["test"]))
"""


def timed(work, *args, **options):
    start = time.perf_counter()
    result = work(*args, **options)
    return result, time.perf_counter() - start


def smallest_ess(draws, n_chains):
    return az.ess(draws.reshape(n_chains, -1, draws.shape[-1])).min()


def repeated(python, trials):
    """{method: (seconds, effective sample size)}."""
    results = {}
    for sampler in ("auto", "nuts"):
        quantifier = BayesianQuantifier("precomputed", sampler=sampler, random_state=0).fit(*trials[0][:2])
        passes = 20 if sampler == "auto" else 1  # one pass is over within a scheduler's hiccup
        runs = [timed(quantifier.posterior, test) for *_, test in trials * passes]
        results[sampler] = np.median([(s, smallest_ess(p.draws, 4)) for p, s in runs[1:]], axis=0)
    methods = methods_for(trials[0][0].shape[1])
    for name, (draws, seconds) in run_quapy(python, methods, trials, precomputed=True).items():
        results[name] = np.median(seconds[1:]), np.median([smallest_ess(d, 1) for d in draws[1:]])
    return results


def new_process(python, trial):
    """{method: seconds} to import, fit and print a first posterior, with disk caches already filled."""
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data.npz")
        np.savez(data, **dict(zip(("X", "y", "test"), trial, strict=True)))
        command = [sys.executable, "-c", FIRST_POSTERIOR, data]
        runs = {"auto": [timed(subprocess.run, command, check=True, capture_output=True) for _ in range(3)]}
    for name in methods_for(trial[0].shape[1]):
        runs[name] = [timed(run_quapy, python, [name], [trial], precomputed=True) for _ in range(3)]
    return {name: np.median([seconds for _, seconds in timings]) for name, timings in runs.items()}


def main(python):
    rng = np.random.default_rng(0)
    for scores in (pool("spambase"), pool("penbased")):
        labelled = rng.choice(len(scores.labels), 2000)
        tests = [scores.draw(rng.dirichlet(np.ones(scores.n_classes)), 1000, rng) for _ in range(REPEATS + 1)]
        trials = [(scores.scores[labelled], scores.labels[labelled], scores.scores[rows]) for rows in tests]
        results, starts = repeated(python, trials), new_process(python, trials[0])
        print(f"\n{scores.n_classes} classes")
        for name, (seconds, ess) in results.items():
            start = (
                f"; new process {starts[name]:.2f} s ({starts[name] / starts['auto']:.1f} x auto)"
                if name in starts
                else ""
            )
            print(
                f"{name:14} {1000 * seconds:7.1f} ms ({seconds / results['auto'][0]:.0f} x auto); "
                f"ESS {ess:.0f}, {ess / seconds:.0f} a second{start}"
            )


if __name__ == "__main__":
    main(sys.argv[1])
