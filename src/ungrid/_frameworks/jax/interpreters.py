"""A portable op under JAX's experimental transforms, each of which has its own table of rules.

`portable(*operands, **parameters)` gives the op's results by JAX's own functions.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax.experimental import jet

from ungrid._base.operation import Array

from .versions import error_checks, nan_error_check

_Portable = Callable[..., Sequence[Array]]
_portables: dict[Any, _Portable] = {}


def register(primitive: Any, portable: _Portable) -> None:
    _portables[primitive] = portable
    jet.jet_rules[primitive] = partial(_jet, portable)
    error_checks[primitive] = partial(nan_error_check, primitive)


def register_sparse() -> None:
    """Only once the user has loaded that package, which takes longer than all of ours."""
    if sparse := sys.modules.get("jax.experimental.sparse.transform"):
        for primitive, portable in _portables.items():
            sparse.sparse_rules_bcoo[primitive] = partial(_sparse, sparse, portable)


def _jet(portable: _Portable, primals: Sequence[Array], series: Any, **parameters: Any) -> Any:
    moving = [n for n, array in enumerate(primals) if jnp.issubdtype(array.dtype, jnp.inexact)]

    def function(*arrays: Array) -> Sequence[Array]:
        operands = dict(enumerate(primals)) | dict(zip(moving, arrays, strict=True))
        return portable(*operands.values(), **parameters)

    # Where JAX has `jet2`, a rule's terms are scaled as that one's are.
    expand = getattr(jet, "jet2", jet.jet)
    return expand(function, [primals[n] for n in moving], [series[n] for n in moving])


def _sparse(sparse: Any, portable: _Portable, store: Any, *values: Any, **parameters: Any) -> Any:
    function = sparse.sparsify(partial(portable, **parameters))
    return sparse.arrays_to_spvalues(store, function(*sparse.spvalues_to_arrays(store, values)))
