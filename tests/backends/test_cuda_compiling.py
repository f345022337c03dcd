"""The CUDA kernels compile, and fit, on every supported generation of card. Needs no GPU."""

import itertools
import re

import numpy as np
import pytest

from ungrid._backends.cuda import source
from ungrid._backends.cuda.layout import SPARSE_TILE, TILES
from ungrid._backends.cuda.lines import choose_tile, factors
from ungrid._backends.cuda.source import Variant
from ungrid._parameters import MAX_WIDTH
from ungrid._parameters.embedding import LONGEST_LINE

pytest.importorskip("cupy")

# Compute capability, and the most shared memory that a block can have there.
CARDS = {75: 64 * 1024, 80: 163 * 1024, 90: 227 * 1024, 120: 99 * 1024}
VARIANTS = [
    Variant(dim=1, width=2, terms=4, wide=False, double=False, real=True, tile=SPARSE_TILE),
    Variant(dim=2, width=13, terms=12, wide=True, double=True, real=False, tile=TILES[2]),
    Variant(dim=3, width=7, terms=8, wide=False, double=False, real=False, tile=TILES[3]),
    Variant(dim=3, width=MAX_WIDTH, terms=14, wide=True, double=True, real=False, tile=TILES[3]),
]


def compile_for(card, text, *options):
    """The static shared bytes of each kernel in `text`, by name."""
    from cupy.cuda import compiler, nvrtc

    try:
        program = nvrtc.createProgram(text, "kernels.cu", [], [])
    except (ImportError, RuntimeError) as error:
        pytest.skip(f"NVRTC is not installed ({error})")
    options = [*source.OPTIONS, f"-arch=sm_{card}", "--ptxas-options=-v", *options]
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        raise compiler.CompileException(nvrtc.getProgramLog(program), text, "", ()) from None
    log = nvrtc.getProgramLog(program)
    nvrtc.destroyProgram(program)
    assert "warning" not in log
    reports = (part.split("'", 1) for part in log.split("Compiling entry function '")[1:])
    return {name: sum(map(int, re.findall(r"(\d+) bytes smem", rest))) for name, rest in reports}


@pytest.mark.parametrize("card", CARDS)
def test_sort_and_fft_compile(card):
    assert {"find_bins", "scatter", "slice_columns"} < set(compile_for(card, source.sort()))
    for double, half in ((False, True), (True, False)):
        assert set(compile_for(card, source.fft(double, half))) == {"pad", "truncate_spectrum"}


@pytest.mark.parametrize(
    ("card", "size", "double"),
    [(75, LONGEST_LINE, True), (80, 720, False), (90, 512, False), (120, 16, True)],
)
def test_the_convolution_and_the_search_compile_within_shared_memory(card, size, double):
    from ungrid._backends.cuda.convolution import radices

    for along, name in (True, "rows_back"), (False, "filter_real"):
        tile = choose_tile(radices(size, double), double, along, CARDS[card])
        assert compile_for(card, source.convolution(tile))[name] + tile.shared_bytes <= CARDS[card]
    assert {"move", "turn"} < set(compile_for(card, source.search(double)))


@pytest.mark.parametrize(
    ("card", "size", "double"), [(75, 2048, True), (80, 675, False), (120, 32, False)]
)
def test_our_own_fft_compiles_within_shared_memory(card, size, double):
    for along, name in (True, "rows_to_modes"), (False, "columns"):
        tile = choose_tile(factors(size, double), double, along, CARDS[card])
        assert compile_for(card, source.pruned(tile))[name] + tile.shared_bytes <= CARDS[card]


@pytest.mark.parametrize("variant", VARIANTS[1:], ids=lambda v: f"{v.dim}d-{v.width}")
def test_spreading_on_tensor_cores_compiles_for_the_largest_bundle(variant):
    from ungrid._backends.cuda.spread import bundle_items

    bundled = variant._replace(items=bundle_items(variant, 100), windows=variant.dim)
    assert compile_for(90, source.spread(bundled, True))["spread"] <= 48 * 1024


@pytest.mark.parametrize("card", CARDS)
def test_type3_and_the_phase_term_compile(card):
    assert {"write_bounds", "check_bounds", "place"} < set(compile_for(card, source.type3()))
    assert "modulate" in compile_for(card, source.phase())


@pytest.mark.parametrize(("card", "dim"), [(75, 3), (80, 1), (90, 2), (120, 2)])
def test_exact_sums_and_passes_compile(card, dim):
    assert {"sum_shares", "sum_to_modes", "sum_to_points"} < set(
        compile_for(card, source.modes(dim))
    )
    assert {"pick_axes", "sum_products"} < set(compile_for(card, source.arrays()))
    for types in ("Bq", "fD"):
        assert set(compile_for(card, source.copy(*map(np.dtype, types)))) == {"copy"}


@pytest.mark.parametrize(("card", "dim", "double"), [(75, 3, True), (120, 2, False)])
def test_the_sums_of_few_points_short_axes_and_stacks_compile(card, dim, double):
    assert "few_to_points" in compile_for(card, source.few_points(dim, double))
    assert "sum_short_axes" in compile_for(card, source.short_axes(dim, double))
    assert "sum_planes" in compile_for(card, source.stacks(dim, double))


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: f"{v.dim}d-{v.width}")
@pytest.mark.parametrize("card", CARDS)
def test_spread_and_interp_compile_within_shared_memory(card, variant):
    from ungrid._backends.cuda.interp import chunk

    assert compile_for(card, source.spread(variant))["spread"] <= CARDS[card]
    _, patch_bytes = chunk(variant, CARDS[card])
    static_bytes = compile_for(card, source.interp(variant, patch_bytes > 0))["interp"]
    assert static_bytes + patch_bytes <= CARDS[card]
    if variant.dim > 1 and card == min(CARDS):
        assert "interp_sparse" in compile_for(card, source.sparse(variant, MAX_WIDTH))


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("real", [False, True])
def test_spreading_is_valid_source_at_every_width(double, real):
    """The width sets the sizes of vectors, and not every size is an alignment."""
    tiles = [*TILES.items(), (1, SPARSE_TILE)]
    for (dim, tile), width in itertools.product(tiles, range(2, MAX_WIDTH + 1)):
        if dim == 2 or width == 3:  # elsewhere the vectors hardly depend on it
            text = source.spread(Variant(dim, width, 4, double, double, real, tile))
            compile_for(75, text, "--fdevice-syntax-only")
