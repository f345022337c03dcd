"""The contract, on a GPU. Each method is in the module that launches its kernels."""

from ..views import View
from . import (
    arrays,
    convolution,
    direct,
    phase,
    search,
    sort,
    stacks,
    summed_axes,
    transforms,
    type3,
)
from .steps import Steps


class CudaBuilder(Steps):
    copy = arrays.copy
    pick_axes = arrays.pick_axes
    differentiate_modes = arrays.differentiate_modes
    sum_products = arrays.sum_products

    sort = sort.sort
    to_grid = transforms.to_grid
    to_points = transforms.to_points

    convolve = convolution.convolve
    inner_products = search.inner_products
    advance_search = search.advance_search

    sum_modes = summed_axes.sum_modes
    sum_frequencies = direct.sum_frequencies

    sums_sets_together = True
    sum_short_axes = summed_axes.sum_short_axes
    find_planes = stacks.find_planes
    check_planes = stacks.check_planes
    sum_planes = stacks.sum_planes

    find_bounds = type3.find_bounds
    check_bounds = type3.check_bounds
    place = type3.place
    multiply = type3.multiply

    modulate = phase.modulate

    def expect(self, word: View, value: int) -> None:
        """The host would have to wait for the word. The kernels check their own sections."""
