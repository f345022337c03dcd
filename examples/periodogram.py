"""Find the period of an unevenly sampled light curve, and save a picture.

    python examples/periodogram.py [curve.csv] [--shortest 1] [--output periodogram.png]

The file has a header line, then rows of time in days, magnitude and, optionally, its error.
Without one, a variable star is simulated. At each trial frequency the Lomb-Scargle periodogram fits
a sine wave and a constant by weighted least squares. The sums for all those fits are type 1
transforms.
"""

import argparse
import math

import numpy as np
from matplotlib.figure import Figure

import ungrid

SIMULATED_HOURS = 7.3125
# Trial frequencies across the width of a peak, which is 1/(time span).
STEPS_PER_PEAK = 8
# The fits subtract sums that nearly cancel at low frequencies, so they need spare digits.
TOL = 1e-11
# Under this determinant, the times cannot tell a sine, a cosine and a constant apart.
SINGULAR = 1e-8


def simulate() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, magnitudes and errors from five years of clear nights, in season."""
    rng = np.random.default_rng(0)
    nights = 365 * rng.integers(5, size=250) + rng.integers(180, size=250)
    times = np.sort(60_000 + nights + rng.uniform(-0.15, 0.15, 250))
    phases, errors = 2 * np.pi * times * 24 / SIMULATED_HOURS, rng.uniform(0.03, 0.12, 250)
    return times, rng.normal(15 + 0.2 * np.sin(phases) + 0.05 * np.sin(2 * phases), errors), errors


def read(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)
    if len(rows) < 4 or rows.shape[1] not in (2, 3) or not np.isfinite(rows).all():
        raise ValueError("it needs 4 or more rows of 2 or 3 finite numbers")
    times, magnitudes = rows.T[:2]
    errors = rows[:, 2] if rows.shape[1] == 3 else np.ones(len(rows))
    if not (np.ptp(times) and np.ptp(magnitudes) and (errors > 0).all()):
        raise ValueError("the times and the magnitudes must vary, and the errors be positive")
    return times, magnitudes, errors


def periodogram(
    times: np.ndarray, magnitudes: np.ndarray, errors: np.ndarray, highest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies up to `highest`, and the share of the variance that each one explains."""
    step = 1 / (STEPS_PER_PEAK * np.ptp(times))
    count = math.ceil(highest / step)
    points = 2 * np.pi * step * (times - times.min())  # so that mode k has frequency k·step

    def sums(points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Σ values·exp(i k points) for k = 1 ... count."""
        return ungrid.type1(points, values, 2 * count + 1, tol=TOL)[..., count + 1 :]

    weights = errors**-2 / (errors**-2).sum()
    signal = magnitudes - weights @ magnitudes
    mean, overlap = sums(points, np.stack([weights, weights * signal]))
    # The variance of the wave z = exp(iωt) over the samples, and the mean of (z - mean)².
    variance, skew = 1 - np.abs(mean) ** 2, sums(2 * points, weights) - mean**2

    # The fit is Re(a·z) + b. Eliminating b leaves two equations, solved here for all frequencies.
    determinant = variance**2 - np.abs(skew) ** 2
    explained = 2 * (variance * np.abs(overlap) ** 2 - (skew.conj() * overlap**2).real)
    explained /= np.where(determinant > SINGULAR, determinant, np.inf)
    return step * np.arange(1, count + 1), explained / (weights @ signal**2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a CSV file; default: a simulated star")
    parser.add_argument("--shortest", type=float, default=1.0, help="period to try, in hours")
    parser.add_argument("--output", default="periodogram.png")
    options = parser.parse_args()
    if not 0 < options.shortest < math.inf:
        parser.error(f"--shortest must be a positive number of hours, not {options.shortest}")
    try:
        times, magnitudes, errors = read(options.path) if options.path else simulate()
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.path}: {error}")

    frequencies, power = periodogram(times, magnitudes, errors, 24 / options.shortest)
    best = frequencies[power.argmax()]
    print(f"{len(times)} samples over {np.ptp(times):.0f} days, {len(power):,} trial frequencies")
    print(f"Best period: {24 / best:.4f} hours, which explains {power.max():.0%} of the variance")
    if not options.path:
        print(f"Simulated period: {SIMULATED_HOURS} hours")

    figure = Figure(figsize=(11, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(frequencies, power, linewidth=0.5)
    left.set(xlabel="Cycles a day", ylabel="Share of the variance", title="Periodogram")
    right.plot(times * best % 1, magnitudes, ".")
    right.set(xlabel="Phase", ylabel="Magnitude", title=f"Folded at {24 / best:.4f} hours")
    right.invert_yaxis()
    figure.savefig(options.output, dpi=80)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
