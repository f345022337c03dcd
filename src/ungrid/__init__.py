"""Fast, reproducible, differentiable non-uniform FFTs on CPU and CUDA."""

from . import compat, direct, trajectories
from ._base.operation import AccuracyWarning, UsageWarning
from ._base.serialise import publish
from ._ctc import ctc_loss
from ._frameworks.tensorflow import hook
from ._linear import Operator, Solution, density_weights, estimate_sensitivities, solve
from ._nufft.plan import Plan
from ._nufft.transforms import interp, spread, type1, type2, type3
from ._nufft.type3_plan import Type3Plan
from ._stencil import stencil

__version__ = "0.2.0"

__all__ = [
    "AccuracyWarning",
    "Operator",
    "Plan",
    "Solution",
    "Type3Plan",
    "UsageWarning",
    "compat",
    "ctc_loss",
    "density_weights",
    "direct",
    "estimate_sensitivities",
    "interp",
    "solve",
    "spread",
    "stencil",
    "trajectories",
    "type1",
    "type2",
    "type3",
]

publish(globals())
hook.install()
del hook, publish
