"""From fitted densities and a test set to draws: which likelihood, and which sampler."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesquant.densities.discrete import DiscreteOutputs, encode_outputs, tabulate
from bayesquant.densities.fitted import Densities
from bayesquant.inputs.design import Design
from bayesquant.inputs.rows import Rows
from bayesquant.mixture.counts import CERTAIN, Counts, sample_counts
from bayesquant.mixture.displacement import displacement_data
from bayesquant.mixture.draws import Draws, draw_count
from bayesquant.mixture.groups import sample_summary
from bayesquant.mixture.known import sample_plain
from bayesquant.mixture.statistic import known_counts, summarise
from bayesquant.mixture.summary import Summary
from bayesquant.mixture.testset import BLOCK_ROWS, ScoredTestSet
from bayesquant.support.types import Array

type Evidence = Summary | Counts

MOST_NUTS_VALUES = 1_000_000  # rows times classes


def check_nuts_size(n_rows: int, n_classes: int) -> None:
    if n_rows * n_classes > MOST_NUTS_VALUES:
        raise ValueError(
            f"sampler='nuts' visits every row at every step, and takes at most "
            f"{MOST_NUTS_VALUES // n_classes:,} rows of {n_classes} classes; the test set has {n_rows:,}. "
            "Use sampler='auto', which has no limit."
        )


def generator(seed: int, evidence: Evidence) -> np.random.Generator:
    """A stream that depends on the data too, so that two posteriors from one seed have independent draws."""
    means = evidence.summary.fitted.test_means
    return np.random.default_rng([seed, zlib.crc32(np.round(means, 6).astype(np.float32).tobytes())])


def sample_evidence(evidence: Evidence, prior: Array, sampler: str, seed: int) -> Draws:
    """Sample from the evidence alone, with no rows."""
    if isinstance(evidence, Counts):
        return sample_counts(evidence, prior, sampler, generator(seed, evidence))
    return sample_summary(evidence, prior, sampler, generator(seed, evidence))


def _count_outputs(scorer: DiscreteOutputs, rows: Rows, design: Design, density_error: bool) -> Counts:
    seen, n_classes = scorer.codebook(), len(scorer.counts)
    codes = np.concatenate(
        [encode_outputs(b, at, seen).astype(np.int16) for at, b in rows.blocks(8 * BLOCK_ROWS)]
    )
    design.check_length(len(codes))
    everyone, known = np.arange(len(codes)), design.labelled_positions()
    scorer.check_new_outputs(list(seen), np.bincount(codes, minlength=len(seen)))
    shape = (design.n_groups, len(seen))
    test = tabulate(design.groups_at(everyone), codes, shape, design.unlabelled_weights_at(everyone))
    labelled = np.pad(scorer.counts, ((0, 0), (0, len(seen) - len(scorer.outputs))))
    labelled += tabulate(design.labels_at(known), codes[known], labelled.shape)
    counts = Counts.of(labelled, test, list(seen), known_counts(design, n_classes))
    return counts if density_error else replace(counts, concentrations=CERTAIN * counts.summary.class_means)


def _countable(densities: Densities, design: Design) -> DiscreteOutputs | None:
    # Weighted rows are not multinomial, so they go the way of scores.
    scorer = densities.scorer
    return scorer if isinstance(scorer, DiscreteOutputs) and design.weights is None else None


def _row_weights(test: ScoredTestSet, summary: Summary) -> Array:
    """Weights of the rows of unknown class, summing to each group's effective size."""
    everyone = np.arange(len(test.rows))
    groups, weights = test.design.groups_at(everyone), test.design.unlabelled_weights_at(everyone)
    if test.design.weights is None:
        return weights
    return weights * (summary.plain_sizes() / np.maximum(np.bincount(groups, weights), 1e-300))[groups]


def _mixture_data(test: ScoredTestSet, summary: Summary, prior: Array) -> dict[str, Array]:
    data = displacement_data(
        test, test.all_ratios(), _row_weights(test, summary), summary.rough_moments(prior)[1][0]
    )
    return data | {"prior": prior + summary.known_counts[0]}


def infer(
    densities: Densities,
    rows: Rows,
    design: Design,
    prior: Array,
    density_error: bool,
    sampler: str,
    seed: int,
) -> tuple[Evidence, Draws]:
    if scorer := _countable(densities, design):
        counts = _count_outputs(scorer, rows, design, density_error)
        return counts, sample_evidence(counts, prior, sampler, seed)

    visits_rows = not density_error or (sampler == "nuts" and design.n_groups == 1)
    if sampler == "nuts" and visits_rows:
        check_nuts_size(len(rows), len(prior))
    test = ScoredTestSet.read(densities, rows, design)
    summary = summarise(test, density_error)
    if not visits_rows:
        return summary, sample_evidence(summary, prior, sampler, seed)

    rng, n_draws = generator(seed, summary), draw_count(design.n_groups, len(prior))
    if not density_error:
        groups = design.groups_at(np.arange(len(rows)))
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
        ratios, weights = test.all_ratios(), _row_weights(test, summary)
        by_group = [(ratios[member], weights[member]) for member in members]
        return summary, sample_plain(by_group, summary, prior, sampler, n_draws, rng)

    from bayesquant.mixture.models import mixture_model
    from bayesquant.mixture.nuts import sample_nuts

    variables, stats = sample_nuts(
        mixture_model, _mixture_data(test, summary, prior), n_draws, rng, "prevalence"
    )
    prevalence = variables["prevalence"][:, None]
    return summary, Draws(prevalence, summary.test_shares(prevalence, rng), "nuts", stats)


def build_model(densities: Densities, rows: Rows, design: Design, prior: Array, density_error: bool) -> Any:
    """The PyMC model that `sampler="nuts"` samples, for one test set."""
    from bayesquant.mixture import models

    classes: Sequence[Any] = list(densities.classes)
    if scorer := _countable(densities, design):
        counts = _count_outputs(scorer, rows, design, density_error)
        return models.counts_model(
            models.counts_data(counts, prior + counts.known_counts[0]), classes, counts.cells
        )
    test = ScoredTestSet.read(densities, rows, design)
    summary, source = summarise(test, density_error), (test.labelled_ratios, test.labels)
    if density_error:
        return models.mixture_model(_mixture_data(test, summary, prior), classes, source)
    data = models.plain_data(test.all_ratios(), _row_weights(test, summary), prior + summary.known_counts[0])
    return models.plain_model(data, classes, source)
