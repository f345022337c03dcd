"""Whole calls of `solve` with coil maps, set-up included: time, and memory beyond the inputs.

Only public names are used. "numpy" stands for CuPy on a GPU.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import ungrid

from ..devices import Array, Device, all_threads
from ..peaks import peak_bytes
from ..report import Report, milliseconds
from ..timing import interleave

_SPOKE = 512
_FRAMEWORKS = ["numpy", "torch"]
# Even a few steps on a smooth image leave less of the residual than this.
_RESIDUAL_BOUND = 0.05


class Job(NamedTuple):
    shape: tuple[int, ...]
    coils: int
    spokes: int
    steps: int
    max_batch: int | None = None


JOBS = {
    "sense": Job((256, 256), 8, 201, 30),
    "sense-3d": Job((256, 256, 256), 12, 20_000, 10),
    "many-coils": Job((48, 48, 48), 32, 200, 10, max_batch=1),
}
_DEFAULT_JOBS = {"cpu": ["sense", "many-coils"], "cuda": ["sense", "sense-3d"]}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--frameworks", nargs="+", choices=_FRAMEWORKS, default=_FRAMEWORKS)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, help="default: two that suit the device")


def run(options: argparse.Namespace, device: Device, report: Report) -> None:
    names = options.jobs or _DEFAULT_JOBS[device.name]
    report.items([f"{name}: {JOBS[name]}" for name in names])
    report.table("Job", "Library", "ms", "Peak MiB", "Residual")
    for name in names:
        arrays = make_inputs(device.xp, JOBS[name])
        for framework in filter(find_spec, options.frameworks):
            call = solver(JOBS[name], arrays, framework)
            residual = call().residual
            threads = all_threads() if device.name == "cpu" else 1
            seconds = statistics.median(interleave(device, {0: call}, threads, lambda *_: None)[0])
            peak, failed = _peak(device, framework, call), not residual <= _RESIDUAL_BOUND
            verdict = f"{residual:.2e}" + " **FAILED**" * failed
            report.row(name, framework, milliseconds(seconds), f"{peak / 2**20:,.0f}", verdict)
            figures = {"seconds": seconds, "peak": peak, "residual": residual}
            report.record("rows", {"job": name, "framework": framework} | figures)
            report.failed |= failed


def make_inputs(xp: Any, job: Job) -> tuple[Array, Array, Array]:
    """Spokes in random directions, and the values and maps of a ball in a ring of coils."""
    directions = np.random.default_rng(0).standard_normal((job.spokes, 1, len(job.shape)))
    directions = xp.asarray(directions / np.linalg.norm(directions, axis=-1, keepdims=True))
    radii = xp.linspace(-math.pi, math.pi, _SPOKE, endpoint=False)[:, None]
    points = (directions * radii).reshape(-1, len(job.shape)).astype(np.float32)
    places = xp.meshgrid(*[xp.linspace(-1, 1, n) for n in job.shape], indexing="ij", sparse=True)
    image = (1 + xp.tanh(20 * (0.6 - sum(place**2 for place in places)))).astype(np.float32)
    centres = 2 * np.exp(2j * np.pi * np.arange(job.coils) / job.coils)
    maps = xp.empty((job.coils, *job.shape), np.complex64)
    for coil, centre in enumerate(centres.tolist()):
        maps[coil] = 1 / (places[-1] + 1j * places[-2] - centre)
    return points, xp.stack([ungrid.type2(points, own * image) for own in maps]), maps


def solver(job: Job, arrays: tuple[Array, ...], framework: str) -> Callable[[], Any]:
    if framework == "torch":
        import torch

        arrays = tuple(map(torch.from_dlpack, arrays))
    points, values, maps = arrays
    keywords: dict[str, Any] = {"max_iterations": job.steps, "rtol": 0, "max_batch": job.max_batch}
    return partial(ungrid.solve, points, values, job.shape, sensitivities=maps, **keywords)


def _peak(device: Device, framework: str, call: Callable[[], Any]) -> int:
    if device.name == "cpu" or framework == "numpy":
        return peak_bytes(device, call)["peak"]
    import torch

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before
