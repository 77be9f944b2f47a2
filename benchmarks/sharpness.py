"""Coverage, interval score and error beside QuaPy: python benchmarks/sharpness.py QUAPY_PYTHON

Each trial draws a fresh labelled set, a prevalence from the flat Dirichlet, and a test set from the rest.
"defaults" lets each library bring its own classifier and interval. "like for like" gives every method QuaPy's
default classifier, a logistic regression, and equal-tailed intervals.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from peers import methods_for, run_quapy
from score_pools import table
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from bayesquant import AssumptionWarning, BayesianQuantifier

LABELLED = {"magic": 1000, "spambase": 1000, "twonorm": 300, "satimage": 1000, "penbased": 300, "digits": 600}
TEST_ROWS = 2000


def draw_trials(name, n_trials):
    X, y = load_digits(return_X_y=True) if name == "digits" else table(name)
    X, rng = scale(X), np.random.default_rng(0)  # QuaPy's default classifier does not scale its input
    for _ in range(n_trials):
        labelled, rest = np.split(rng.permutation(len(y)), [LABELLED[name]])
        truth = rng.dirichlet(np.ones(y.max() + 1))
        test = rng.choice(rest, TEST_ROWS, p=(truth / np.bincount(y[rest]))[y[rest]])
        yield (X[labelled], y[labelled], X[test]), truth


def figures(estimates, lower, upper, truths):
    miss = np.maximum(lower - truths, 0) + np.maximum(truths - upper, 0)
    return {
        "coverage": np.mean(miss == 0),
        "score": np.mean(upper - lower + 40 * miss),
        "error": np.abs(estimates - truths).mean(),
    }


def ours(estimator, kind, trials):
    for seed, (X, y, test) in enumerate(trials):
        posterior = BayesianQuantifier(estimator, random_state=seed).fit(X, y).posterior(test)
        yield posterior.mean, *posterior.interval(kind=kind).to_numpy().T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quapy_python")
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--keep", help="a folder in which to keep QuaPy's results")
    args = parser.parse_args()
    warnings.simplefilter("ignore", AssumptionWarning)
    settings = {"defaults": (None, "shortest"), "like for like": (LogisticRegression(), "equal-tailed")}
    rows = {}
    for name in LABELLED:
        trials, truths = zip(*draw_trials(name, args.trials), strict=True)
        methods, truths = methods_for(len(truths[0])), np.array(truths)
        peers = run_quapy(args.quapy_python, methods, trials, precomputed=False, keep=args.keep)
        for method, (draws, _) in peers.items():
            rows[name, method] = figures(
                draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1), truths
            )
        for setting, (estimator, kind) in settings.items():
            rows[name, setting] = figures(
                *np.array(list(ours(estimator, kind, trials))).swapaxes(0, 1), truths
            )
    results = pd.DataFrame(rows).T
    best = results.drop(list(settings), level=1).groupby(level=0).min()
    for figure in ("score", "error"):
        results[f"best peer's {figure} / own"] = results[figure].rdiv(best[figure], level=0)
    print(results.round(3).to_string())
    overall = np.exp(np.log(results.iloc[:, -2:]).groupby(level=1).mean())
    print(overall.assign(coverage=results["coverage"].groupby(level=1).mean()).round(3).to_string())


if __name__ == "__main__":
    main()
