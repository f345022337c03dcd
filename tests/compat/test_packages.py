"""Packages that use FINUFFT, unedited, after `ungrid.compat.install()`."""

import json
from importlib.util import find_spec

import pytest

from benchmarks.__main__ import main
from support.processes import run_python

pytestmark = pytest.mark.slow

LIGHT = "mri-density", "mri-sense", "mri-backend", "survey", "step"
START = """
import sys, numpy as np, ungrid
from support import reference
from support.checks import assert_within
from support.samples import noise, uniform

sys.modules["tensorflow"] = None  # mri-nufft would load it
ungrid.compat.install()
rng = np.random.default_rng(0)
"""
THREADS = """
from nifty_ls.finufft import get_finufft_max_threads
from ungrid._backends.cpu.runtime.threads import cores

assert get_finufft_max_threads() == cores()
"""
ON_A_GPU = {
    "mrinufft": """
import cupy, mrinufft
from support.semicircle import unit_semicircle

def pipe(points, shape):  # ten rounds with cuFINUFFT's window for eps=1e-6
    axes = [unit_semicircle(x, size, 7, 2.3 * 7) for x, size in zip(points.T, shape)]
    overlaps, weights = np.prod([axis @ axis.T for axis in axes], 0), np.ones(len(points))
    for _ in range(10):
        weights /= overlaps @ weights
    return weights

for shape in (32, 36), (16, 18, 20):
    first, second = uniform(rng, 4000, len(shape)).astype("float32").reshape(2, 2000, -1)
    image, maps = noise(rng, shape, "complex64"), noise(rng, (4, *shape), "complex64")
    keywords = {"n_coils": 4, "smaps": maps, "squeeze_dims": True}
    operator = mrinufft.get_operator("cufinufft")(first, shape, n_trans=2, density=True, **keywords)
    density, weights = operator.density.get(), pipe(first.astype(float), shape)
    assert_within(density / density.sum(), weights / weights.sum(), 1e-4)
    for samples in first, second:
        operator.samples = samples  # which finds the density again
        density = operator.density.get()
        on_cpu = mrinufft.get_operator("finufft")(samples, shape, density=density, **keywords)
        exact = reference.type2(samples, maps * image) / operator.norm_factor
        assert_within(operator.op(image), exact, 2e-6)
        kspace = operator.op(cupy.asarray(image))
        assert_within(operator.adj_op(kspace).get(), on_cpu.adj_op(kspace.get()), 1e-4)

volume, flat = noise(rng, (32, 36, 4), "complex64"), uniform(rng, 500, 2).astype("float32")
keywords = {"z_index": np.arange(4), "smaps": None, "squeeze_dims": True}
ours, on_cpu = (
    mrinufft.get_operator(name)(flat, volume.shape, **keywords).op(volume)
    for name in ("stacked-cufinufft", "stacked-finufft")
)
assert_within(ours.ravel(), on_cpu.ravel(), 1e-5)
""",
    "nifty_ls": """
import cupy, nifty_ls

# Its chi2 backend passes a stack of vectors to solve, which CuPy 14 refuses, as NumPy 2 does.
solve = cupy.linalg.solve
cupy.linalg.solve = lambda a, b: solve(a, b) if a.ndim == b.ndim else solve(a, b[..., None])[..., 0]

t = np.sort(rng.uniform(0, 100, 300))
y = np.sin(3 * t) + rng.standard_normal(300)
# Two terms cannot be told apart at periods longer than the series, so any error grows there.
for suffix, terms in ("", 1), ("_chi2", 2):
    gpu, cpu = (
        nifty_ls.lombscargle(t, y, backend=name + suffix, nterms=terms, fmin=0.02).power
        for name in ("cufinufft", "finufft")
    )
    assert_within(gpu, cpu, 1e-5)
""",
    "pytorch_finufft": """
import torch
from pytorch_finufft.functional import finufft_type1, finufft_type2

arrays, gradients = (uniform(rng, 300, 2).T.copy(), noise(rng, (12, 16))), []
for device in "cuda", "cpu":
    points, image = (torch.tensor(array, device=device, requires_grad=True) for array in arrays)
    finufft_type1(points, finufft_type2(points, image), (12, 16)).abs().square().sum().backward()
    gradients.append([leaf.grad.cpu().numpy() for leaf in (points, image)])
for gpu, cpu in zip(*gradients):
    assert_within(gpu, cpu, 1e-5)
""",
}


def require(*modules):
    """Without importing them here."""
    if missing := [module for module in modules if not find_spec(module)]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def test_each_gives_what_it_gives_on_finufft(tmp_path):
    require("finufft", "mrinufft", "nifty_ls", "pytorch_finufft")  # and ASPIRE runs if it is there
    path = tmp_path / "results.json"
    options = "--scale", "0.03", "--rounds", "1", "--json", str(path)
    assert main(["packages", *options, "--calls", *LIGHT, "project"]) == 0
    differences = {row["call"]: row["difference"] for row in json.loads(path.read_text())["rows"]}
    assert differences.keys() >= set(LIGHT)
    assert min(differences.values()) > 0  # so they did run on two libraries


def test_nifty_ls_finds_every_core():
    require("nifty_ls")
    run_python("-c", START + THREADS, UNGRID_NUM_THREADS=None, OMP_NUM_THREADS=None)


@pytest.mark.gpu
@pytest.mark.parametrize("module", ON_A_GPU)
def test_its_gpu_backend(module):
    require(module)
    if module == "pytorch_finufft" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    run_python("-c", START + ON_A_GPU[module])
