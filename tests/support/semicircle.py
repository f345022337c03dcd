"""The windows of tensorflow-nufft and cuFINUFFT, sharing no code with ungrid."""

import numpy as np


def semicircle(points, size, width):
    """The weight of each cell of one axis for each point, from the formula: (M, size)."""
    beta = {2: 2.2, 3: 2.26, 4: 2.38}.get(width, 2.3) * width
    scale = (
        0.01 * width * (1 + np.exp(beta * np.sqrt(1 - (0.02 * np.arange(1, 100) - 1) ** 2)).sum())
    )
    return unit_semicircle(points, size, width, beta) * (np.exp(beta) / scale)


def unit_semicircle(points, size, width, beta):
    """The same with a peak of 1."""
    u = (points[:, None] + np.pi) * size / (2 * np.pi)
    cells = np.ceil(u - width / 2) + np.arange(width)
    weights = np.exp(beta * (np.sqrt(1 - (2 * (cells - u) / width) ** 2) - 1))
    return (weights[..., None] * (cells[..., None] % size == np.arange(size))).sum(axis=1)
