"""Typical calls of packages that use FINUFFT, as their own manuals write them.

Each function takes a scale and a device's name, and gives a `Draw`.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import ungrid

# Makes new inputs, off the clock, and gives the call to time. That returns a NumPy array.
Draw = Callable[[np.random.Generator], Callable[[], np.ndarray]]

_BACKENDS = {"cpu": "finufft", "cuda": "cufinufft"}
_COILS = 8


class Call(NamedTuple):
    module: str
    prepare: Callable[[float, str], Draw]
    bound: float  # on the relative difference between the two results


def _noise(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def _scan(scale: float) -> tuple[np.ndarray, tuple[int, int]]:
    side = 2 * max(round(128 * scale**0.5), 8)
    return ungrid.trajectories.radial(side, 2 * side).astype(np.float32), (side, side)


def _mri_density(scale: float, device: str) -> Draw:
    import mrinufft

    make, (samples, shape) = mrinufft.get_operator(_BACKENDS[device]), _scan(scale)

    def call() -> np.ndarray:
        density = make(samples, shape, density=True).density
        return density if device == "cpu" else density.get()

    return lambda random: call


def _mri_sense(scale: float, device: str, own_backend: bool = False) -> Draw:
    import finufft
    import mrinufft

    importlib.import_module("ungrid.compat.mrinufft")
    is_ours = own_backend and finufft.Plan.__module__.startswith("ungrid")
    make = mrinufft.get_operator("ungrid" if is_ours else _BACKENDS[device])
    (samples, shape), keywords = _scan(scale), {"gpu_device_id": 0} if device == "cuda" else {}
    maps = _noise(np.random.default_rng(0), _COILS, *shape)
    operator = make(samples, shape, n_coils=_COILS, smaps=maps, **keywords)
    return lambda random: partial(lambda x: operator.adj_op(operator.op(x)), _noise(random, *shape))


def _periodograms(
    scale: float, device: str, curves: int, lengths: tuple[int, int], batch: int = 1, **grid: Any
) -> Draw:
    """Each curve has its own times, and by default a number of frequencies to suit its length."""
    import nifty_ls

    def curve(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = random.integers(*lengths, endpoint=True)
        times = np.sort(random.uniform(0, random.uniform(800, 1200), count))
        errors = random.uniform(0.1, 0.3, (batch, count))
        return times, np.sin(3 * times) + errors * random.standard_normal(errors.shape), errors

    def survey(drawn: list[tuple[np.ndarray, ...]]) -> np.ndarray:
        found = [nifty_ls.lombscargle(*each, backend=_BACKENDS[device], **grid) for each in drawn]
        return np.concatenate([each.power.ravel() for each in found])

    curves, batch = max(round(curves * scale), 1), max(round(batch * scale), 1)
    return lambda random: partial(survey, [curve(random) for _ in range(curves)])


def _torch_step(scale: float, device: str, count: int, side: int) -> Draw:
    import torch
    from pytorch_finufft.functional import finufft_type1, finufft_type2

    count, side = round(count * scale), max(round(side * scale**0.5), 16)

    def step(points: Any, image: Any) -> np.ndarray:
        points = points.clone().requires_grad_()
        back = finufft_type1(points, finufft_type2(points, image), (side, side), isign=1)
        (back / count - image).abs().square().mean().backward()
        return points.grad.cpu().numpy()

    def draw(random: np.random.Generator) -> Callable[[], np.ndarray]:
        points = random.uniform(-np.pi, np.pi, (2, count)).astype(np.float32)
        arrays = points, _noise(random, side, side)
        return partial(step, *(torch.from_numpy(array).to(device) for array in arrays))

    return draw


def _aspire(scale: float, device: str, back: bool) -> Draw:
    from aspire.image import Image
    from aspire.utils import Rotation
    from aspire.volume import Volume

    count, side = max(round(256 * scale), 2), 64

    def draw(random: np.random.Generator) -> Callable[[], np.ndarray]:
        angles = random.uniform(0, np.pi, (count, 3)).astype(np.float32)
        rotations = Rotation.from_euler(angles).matrices
        data = random.standard_normal((count if back else side, side, side), np.float32)
        method = Image(data).backproject if back else Volume(data).project
        return lambda: method(rotations).asnumpy()

    return draw


_FIXED = {"curves": 1, "lengths": (1000, 1000), "fmin": 0.01, "fmax": 20, "Nf": 100_000}
_SURVEY = {"curves": 100, "lengths": (50, 1000)}
# In single precision, the bounds are FINUFFT's error.
CALLS = {
    "mri-density": Call("mrinufft", _mri_density, 1e-4),
    "mri-sense": Call("mrinufft", _mri_sense, 1e-4),
    "mri-backend": Call("mrinufft", partial(_mri_sense, own_backend=True), 1e-4),
    "curve": Call("nifty_ls", partial(_periodograms, **_FIXED), 1e-6),
    "curve-batch": Call("nifty_ls", partial(_periodograms, batch=16, **_FIXED), 1e-6),
    "survey": Call("nifty_ls", partial(_periodograms, **_SURVEY), 1e-6),
    "survey-short": Call("nifty_ls", partial(_periodograms, curves=300, lengths=(20, 200)), 1e-6),
    "survey-fmax": Call("nifty_ls", partial(_periodograms, fmax=2, **_SURVEY), 1e-6),
    "step": Call("pytorch_finufft", partial(_torch_step, count=65_536, side=256), 1e-3),
    "step-small": Call("pytorch_finufft", partial(_torch_step, count=1000, side=32), 1e-3),
    "project": Call("aspire", partial(_aspire, back=False), 1e-4),
    "backproject": Call("aspire", partial(_aspire, back=True), 1e-4),
}
