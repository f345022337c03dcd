"""Packages that use FINUFFT, unedited: on the real one, and after `ungrid.compat.install()`.

A process for each, and they take turns. Every round has new inputs, the same for both, so a
survey's sizes are ones that earlier rounds have mostly not met.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir
from functools import cache, partialmethod
from importlib.util import find_spec

import numpy as np

from ..devices import DEVICES, Device
from ..packages import CALLS, Draw
from ..report import Report, milliseconds
from ..timing import clock

_SIDES = "FINUFFT", "ungrid"
# Idle OpenMP threads spin for some milliseconds, which would slow the other process.
_SETTLE_SECONDS = 0.02


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the work of each")
    parser.add_argument("--rounds", type=int, default=9, help="after one that warms up")


def run(options: argparse.Namespace, device: Device, report: Report) -> None:
    names = [name for name in options.calls if find_spec(CALLS[name].module)]
    if missing := sorted({CALLS[name].module for name in options.calls if name not in names}):
        report.text(f"Not timed, since not installed: {', '.join(missing)}.")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        spawn = multiprocessing.get_context("spawn")
        pools = {side: stack.enter_context(ProcessPoolExecutor(1, spawn)) for side in _SIDES}
        version, _ = (pools[side].submit(_set_up, side, device.name).result() for side in _SIDES)
        report.text(f"Median milliseconds, beside FINUFFT {version}.")
        report.table("Call", *_SIDES, "Ratio", "Difference")
        for name in names:
            times: dict[str, list[float]] = {side: [] for side in _SIDES}
            differences = []
            for seed in range(options.rounds + 1):
                results = {}
                for side in _SIDES[:: 1 if seed % 2 else -1]:  # nobody is always first
                    turn = pools[side].submit(_turn, folder, name, options.scale, device.name, seed)
                    seconds, results[side] = turn.result()
                    times[side].append(seconds)
                theirs, ours = (results[side] for side in _SIDES)
                differences.append(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
            difference = float(np.max(differences))
            report.failed |= not difference <= CALLS[name].bound
            peer, own = (statistics.median(times[side][1:]) for side in _SIDES)
            cells = milliseconds(peer), milliseconds(own), f"{peer / own:.2f}", f"{difference:.0e}"
            report.row(name, *cells)
            report.record("rows", {"call": name, "seconds": times, "difference": difference})


def _set_up(side: str, device: str) -> str:
    warnings.filterwarnings("ignore", "Samples will be rescaled")
    # mri-nufft would load TensorFlow for nothing, and ASPIRE would take a GPU if it found one.
    for unused in ["tensorflow", "deepinv", *(["cupy", "cufinufft"] if device == "cpu" else [])]:
        sys.modules[unused] = None  # type: ignore[assignment]
    if side == "ungrid":
        import ungrid

        ungrid.compat.install()
    import finufft

    if side == "FINUFFT" and not finufft.__version__.startswith("2.5"):
        # 2.6 refuses these packages' default tolerances in single precision.
        lenient = {"allow_tol_too_small": 1, "showwarn": 0}
        finufft.Plan.__init__ = partialmethod(finufft.Plan.__init__, **lenient)
    return str(finufft.__version__)


@cache
def _prepared(name: str, scale: float, device: str) -> Draw:
    return CALLS[name].prepare(scale, device)


def _turn(folder: str, name: str, scale: float, device: str, seed: int) -> tuple[float, np.ndarray]:
    with chdir(folder):  # ASPIRE writes its log there
        call = _prepared(name, scale, device)(np.random.default_rng(seed))
        time.sleep(_SETTLE_SECONDS)
        return clock(DEVICES[device](), call)
