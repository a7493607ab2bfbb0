"""The marginal likelihood of graded items by brute force: slow, plain, and free of JAX and jirt."""

import numpy as np
from scipy.special import expit, logsumexp


def category_probabilities(trait, a, b, cdf=expit):
    """[category, ...] with P(y > k) = cdf(a (trait - b_k))."""
    above = [np.ones_like(trait), *(cdf(a * (trait - cut)) for cut in b), np.zeros_like(trait)]
    return np.maximum(-np.diff(above, axis=0), 1e-300)


def normal_grid(points, effects):
    """Nodes [effect, node] and log weights for independent standard normals."""
    z = np.stack(np.meshgrid(*[np.linspace(-7, 7, points)] * effects)).reshape(effects, -1)
    return z, -(z**2).sum(0) / 2 - logsumexp(-(z**2).sum(0) / 2)


def one_wave(answers, a, b, points=801):
    """`answers` is [subject, item], in categories from 0 with none missing. The trait is standard normal."""
    (z,), log_weights = normal_grid(points, 1)
    table = np.log([category_probabilities(z, *item) for item in zip(a, b, strict=True)])
    total = 0.0
    for part in np.array_split(answers, 1 + len(answers) // 5000):
        joint = sum((part == k) @ table[:, k] for k in range(table.shape[1]))
        total += logsumexp(joint + log_weights, axis=1).sum()
    return total


def by_subject(table, items, trait, effects, points=81):
    """Each subject's log-likelihood, and the posterior mean and SD of the trait in each row.

    `table` has an `id` column and answers in categories from 0. `items` maps a column to (a, b) or (a, b, cdf), and
    `trait(row, z)` gives a row's trait at standard normal effects z.
    """
    z, log_weights = normal_grid(points, effects)
    logliks, moments = [], {}
    for _, visits in table.groupby("id", sort=False):
        traits = {index: trait(row, z) for index, row in visits.iterrows()}
        joint = log_weights.copy()
        for name, item in items.items():
            for index, answer in visits[name].dropna().items():
                joint += np.log(category_probabilities(traits[index], *item)[int(answer)])
        logliks.append(logsumexp(joint))
        weights = np.exp(joint - logliks[-1])
        for index, values in traits.items():
            mean = weights @ values
            moments[index] = mean, np.sqrt(weights @ (values - mean) ** 2)
    return np.array(logliks), np.array([moments[index] for index in table.index])
