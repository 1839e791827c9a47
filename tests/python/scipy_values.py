"""Prints tables of counts, each with SciPy's statistics on it."""

import json

import numpy as np
from scipy import stats

rng, tables = np.random.default_rng(0), []
for index in range(40):
    side, draws = [2, 4, 8, 16][index % 4], [20_000, 700_000][index // 20]
    shares = np.outer(*rng.dirichlet(np.full(side, 30.0), 2)).ravel()
    skewed = shares ** (1 + 0.01 * (index % 5))
    observed, expected = rng.multinomial(draws, skewed / skewed.sum()), draws * shares
    cells = side * side
    g = stats.power_divergence(observed, expected, lambda_="log-likelihood")
    pearson = stats.chisquare(observed, expected).statistic
    # Haldane's exact variance of Pearson's statistic.
    variance = 2 * (cells - 1) + ((1 / shares).sum() - cells**2 - 2 * cells + 2) / draws
    matched = stats.gamma((cells - 1) ** 2 / variance, scale=variance / (cells - 1))
    tails = [stats.binomtest(observed[0], draws, shares[0], way).pvalue for way in ("less", "greater")]
    table = stats.chi2_contingency(observed.reshape(side, side), correction=False, lambda_="log-likelihood")
    values = [g.statistic, g.pvalue, stats.chi2.cdf(g.statistic, cells - 1), pearson, matched.sf(pearson)]
    values += [min(1, 2 * min(tails)), table.pvalue]
    tables.append({"expected": expected.tolist(), "observed": observed.tolist(), "values": values})
print(json.dumps(tables))
