"""The CPU's side of the contract. Each method lives beside its kernels."""

from . import (
    bounds,
    copies,
    direct,
    exact,
    gradient,
    once,
    phase,
    plane_sums,
    search,
    short_axes,
    stacks,
    transforms,
    type3,
)
from .fft.convolution import convolve
from .runtime.steps import Steps
from .sort import sort


class CpuBuilder(Steps):
    fill = copies.fill
    copy = copies.copy
    pick_axes = copies.pick_axes

    sort = sort
    to_grid = transforms.to_grid
    to_points = transforms.to_points
    transform_once = once.transform_once

    differentiate_modes = gradient.differentiate_modes
    sum_products = gradient.sum_products

    convolve = convolve
    inner_products = search.inner_products
    advance_search = search.advance_search

    sum_modes = exact.sum_modes
    sum_frequencies = direct.sum_frequencies

    sum_short_axes = short_axes.sum_short_axes
    find_planes = stacks.find_planes
    sum_planes = plane_sums.sum_planes

    find_bounds = bounds.find_bounds
    check_bounds = bounds.check_bounds
    expect = bounds.expect
    place = type3.place
    multiply = type3.multiply

    modulate = phase.modulate
