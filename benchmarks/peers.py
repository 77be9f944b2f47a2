"""QuaPy's Bayesian quantifiers, run in an environment of their own, as docs/benchmarks.md describes."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

WORKER = Path(__file__).resolve().with_name("quapy_worker.py")


def methods_for(n_classes):
    return ["BayesianCC", "BayesianKDEy", "BayesianMAPLS", *(["PQ"] if n_classes == 2 else [])]


def run_quapy(python, methods, trials, *, precomputed, keep=None):
    """{method: (draws, seconds)}, a value for each (X, y, test) in `trials`.

    QuaPy's runs are seeded and slow, so their results can be kept in the folder `keep`.
    """
    X, y, test = (np.array(part) for part in zip(*trials, strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        digest = hashlib.sha256(X.tobytes() + test.tobytes() + repr(methods).encode()).hexdigest()[:16]
        job, out = Path(scratch, "job.npz"), Path(keep or scratch, f"{digest}.npz").resolve()
        if not out.exists():
            np.savez(job, X=X, y=y, test=test, precomputed=precomputed)
            command = [Path(python).absolute(), WORKER, job, out, *methods]
            run = subprocess.run(command, cwd=scratch, capture_output=True, text=True)  # Stan builds in cwd
            if run.returncode:
                sys.exit(run.stderr[-3000:])
        with np.load(out) as results:
            return {name: (results[f"{name} draws"], results[f"{name} seconds"]) for name in methods}
