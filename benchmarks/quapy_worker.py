"""Runs inside QuaPy's own environment, for peers.py: python quapy_worker.py JOB.npz OUT.npz METHOD..."""

import sys
import time

import numpy as np
from quapy.method import _bayesian, confidence
from sklearn.base import BaseEstimator, ClassifierMixin


class Scores(ClassifierMixin, BaseEstimator):
    """Hands precomputed probabilities to QuaPy."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


def main(job_path, out_path, *methods):
    job, out = dict(np.load(job_path)), {}
    for name in methods:
        method = getattr(confidence, name, None) or getattr(_bayesian, name)
        draws, seconds = [], []
        for X, y, test in zip(job["X"], job["y"], job["test"], strict=True):
            quantifier = method(Scores() if job["precomputed"] else None).fit(X, y)
            start = time.perf_counter()
            estimate, region = quantifier.predict_conf(test)
            seconds.append(time.perf_counter() - start)
            draws.append(np.asarray(region.samples))
        print(estimate, region)
        out[f"{name} draws"], out[f"{name} seconds"] = draws, seconds
    np.savez(out_path, **out)


if __name__ == "__main__":
    main(*sys.argv[1:])
