"""The README's picture: python docs/tools/picture.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import PercentFormatter
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from bayesquant import BayesianQuantifier

SHARES, TEST_ROWS = np.linspace(0.05, 0.95, 10), 500

X, digits = load_digits(return_X_y=True)
X, is_odd, rng = X / 16, digits % 2, np.random.default_rng(0)
labelled, rest = np.split(rng.permutation(len(X)), [400])
classifier = LogisticRegression().fit(X[labelled], is_odd[labelled])
quantifier = BayesianQuantifier(LogisticRegression(), random_state=0).fit(X[labelled], is_odd[labelled])

_, ax = plt.subplots(figsize=(7.2, 3.2), layout="constrained")
for share in SHARES:
    counts = rng.multinomial(TEST_ROWS, [1 - share, share])
    test = X[np.concatenate([rng.permutation(rest[is_odd[rest] == k])[:n] for k, n in enumerate(counts)])]
    posterior = quantifier.posterior(test)
    interval = ax.vlines(share, *(posterior.interval().loc[1] - share), color="C0", linewidth=2)
    (mean,) = ax.plot(share, posterior.mean[1] - share, "o", color="C0")
    (counted,) = ax.plot(share + 0.015, classifier.predict(test).mean() - share, "x", color="C3")
ax.axhline(0, color="black", linewidth=0.8)
ax.set(xlabel="true share of odd digits", ylabel="estimate minus truth", xlim=(0, 1))
ax.xaxis.set_major_formatter(PercentFormatter(1))
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
ax.spines[["top", "right"]].set_visible(False)
names = ["bayesquant, with its 95% interval", "counting the same classifier's predictions"]
ax.figure.legend([(interval, mean), counted], names, frameon=False, ncols=2, loc="outside upper center")
ax.figure.savefig(Path(__file__).parents[1] / "picture.png", dpi=120)
