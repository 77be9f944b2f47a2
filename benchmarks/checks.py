"""How often the quick and the deep check object: when the assumption holds, and when it fails.

python benchmarks/checks.py [alarms] [shifts] [digits] [speed] [--scale 0.2]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from score_pools import LOGISTIC, MODELS, pool, table
from sklearn.datasets import load_digits

from bayesquant import AssumptionWarning, BayesianQuantifier


def rates(results, by):
    """The share of trials in which each check objects (p < 0.004), and in which it has p < 0.05."""
    p_values = pd.DataFrame(results).set_index(by)
    flags = pd.concat({"objects": p_values < 0.004, "p < 0.05": p_values < 0.05}, axis=1)
    flags.columns = [f"{check} {outcome}" for outcome, check in flags.columns]
    by_cell = flags.groupby(level=by, sort=False)
    print(by_cell.mean().assign(trials=by_cell.size()).round(3))
    print(f"All {len(flags)} trials:", flags.mean().round(3).to_dict())


def shifted_rows(y, spare, size, rng):
    """Distinct rows among `spare` under a random class mix. A class that runs out gives all that it has."""
    counts = rng.multinomial(size, rng.dirichlet(np.ones(y.max() + 1)))
    return np.concatenate([rng.permutation(spare[y[spare] == k])[:count] for k, count in enumerate(counts)])


def alarms(scale):
    rng, results = np.random.default_rng(0), []
    for name in MODELS:
        source = pool(name)
        for _ in range(round(200 * scale)):
            quantifier = source.quantifier(rng.choice([200, 2000]), rng)
            truths = rng.dirichlet(np.ones(source.n_classes), 6)
            alone = source.scores[source.draw(truths[0], rng.choice([250, 5000]), rng)]
            rows = np.concatenate([source.draw(truth, 200, rng) for truth in truths[1:]])
            grouped = quantifier.posterior(source.scores[rows], groups=np.repeat(np.arange(5), 200))
            results.append(
                {
                    "task": name,
                    "quick": quantifier.posterior(alone).check().p_value,
                    "grouped": grouped.check().p_value,
                }
            )
    rates(results, ["task"])

    results = []
    for name in MODELS:
        X, y = table(name)
        for n_labelled in (200, 1500):
            for _ in range(round(20 * scale)):
                labelled, spare = np.split(rng.permutation(len(y)), [n_labelled])
                quantifier = BayesianQuantifier(LOGISTIC, random_state=rng).fit(X[labelled], y[labelled])
                for size in (100, 500, 2000):
                    check = quantifier.check(X[shifted_rows(y, spare, size, rng)])
                    results.append({"task": name, "labels": n_labelled, "deep": check.p_value})
    rates(results, ["task", "labels"])


def shifts(scale):
    """One random feature of 1,000 test rows is raised by half its sd, or shuffled among them."""
    rng, results, named = np.random.default_rng(1), [], []
    for name in ("magic", "phoneme", "satimage"):
        X, y = table(name)
        for _ in range(round(30 * scale)):
            labelled, spare = np.split(rng.permutation(len(y)), [1000])
            quantifier = BayesianQuantifier(LOGISTIC, random_state=rng).fit(X[labelled], y[labelled])
            rows, j = shifted_rows(y, spare, 1000, rng), rng.integers(X.shape[1])
            for change in ("raised", "shuffled"):
                test = X[rows]
                test[:, j] = (
                    test[:, j] + X[:, j].std() / 2 if change == "raised" else rng.permutation(test[:, j])
                )
                check, quick = quantifier.check(test), quantifier.posterior(test).check()
                results.append(
                    {"change": change, "task": name, "quick": quick.p_value, "deep": check.p_value}
                )
                named += [check.moved[:1] == [j]] * (change == "raised")
    rates(results, ["change", "task"])
    print(f"The raised feature is named first in {np.mean(named):.0%} of trials.")


def digits(scale):
    """An unlabelled digit makes up 30% of 500 test rows; 800 labelled rows and the default estimator."""
    rng, results, (X, y) = np.random.default_rng(2), [], load_digits(return_X_y=True)
    for digit in range(10):
        labelled, spare = np.split(rng.permutation(np.flatnonzero(y != digit)), [800])
        quantifier = BayesianQuantifier(random_state=rng).fit(X[labelled], y[labelled])
        for _ in range(round(10 * scale)):
            for case, n_new in (("new digit", 150), ("none", 0)):
                new = rng.permutation(np.flatnonzero(y == digit))[:n_new]
                test = X[np.concatenate([rng.permutation(spare)[: 500 - n_new], new])]
                quick, deep = quantifier.posterior(test).check(), quantifier.check(test)
                results.append({"case": case, "digit": digit, "quick": quick.p_value, "deep": deep.p_value})
    for case in ("new digit", "none"):
        rates([row for row in results if row["case"] == case], ["case", "digit"])


def speed(scale):
    rng = np.random.default_rng(3)
    for n_rows, width in ((1000, 10), (1000, 1000), (1_000_000, 10), (100_000, 100)):
        y = rng.integers(2, size=5000)
        quantifier = BayesianQuantifier(LOGISTIC).fit(rng.normal(y[:, None] * 0.2, size=(5000, width)), y)
        test = rng.normal(size=(n_rows, width))
        posterior = quantifier.posterior(test[:1000])
        del posterior._check
        seconds = []
        for work in (posterior.check, lambda quantifier=quantifier, test=test: quantifier.check(test)):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
        print(
            f"{n_rows:,} rows by {width} columns: quick {1000 * seconds[0]:.1f} ms, deep {seconds[1]:.2f} s"
        )


if __name__ == "__main__":
    parts = {"alarms": alarms, "shifts": shifts, "digits": digits, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of trials")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", AssumptionWarning)
    pd.set_option("display.width", 200, "display.max_columns", 30)
    for part in arguments.parts or parts:
        print(f"\n{part}")
        parts[part](arguments.scale)
