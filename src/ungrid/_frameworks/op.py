"""The description of an op, from which each framework registers it."""

from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.operation import Array
from ungrid._engine.sizes import Maker

# Every op, by name. A framework's adapter registers them all when it loads.
OPS: dict[str, "Op"] = {}


class Call(NamedTuple):
    """What a derivative rule knows of the call that it differentiates."""

    operands: Sequence[Array]
    settings: Any
    saved: Sequence[Array] = ()  # the results after the first


class Op:
    """A kernel with its result shapes, its rule for `vmap` and its derivatives.

    Only the first result has a derivative. The rules are written on a Namespace, `xp`, and may run
    any op. Stored graphs hold the names of an op, of its operands and of its settings.
    """

    operands: tuple[str, ...]
    optional: tuple[str, ...] = ()  # operands that may be None, or at the end left out
    # A NamedTuple of all that is static. The sizes in a field named `shape` may be symbolic.
    settings: Any
    result_count = 1
    # The kernel refuses bad numbers, for which an eager call on a GPU must wait.
    checks_input = False
    is_differentiable = True
    # The first operand, if the op is linear in it. Its own cotangent does not need it.
    linear_in: str | None = None
    # Runs in this op's place where a derivative may be asked for, and saves what the rules need.
    saving: "Op | None" = None
    # Saved results have no derivative. So an op that saves gives the message with which a second
    # derivative is refused, and the name of the op that raises it in a PyTorch graph.
    refusal = barrier = ""
    # Its `formula` gives the same results from other ops, and stands in for its derivative rules.
    is_fused = False
    # It runs only at once, so no framework registers it, and no graph holds it.
    is_eager = False
    # Its `formula` needs only the library's own functions, and runs where the kernel cannot: in an
    # exported graph, and on a device that has no backend.
    is_portable = False

    def __init__(self, name: str) -> None:
        self.name = name
        if not self.is_eager:
            OPS[name] = self

    def padded(self, operands: Sequence[Array]) -> list[Array]:
        """With None for those that were left out."""
        return [*operands, *[None] * (len(self.operands) - len(operands))]

    def check(self, operands: Sequence[Any], settings: Any) -> None:
        """Raise ValueError for sizes that do not fit, but were unknown while tracing."""

    def results(self, device: Maker, operands: Sequence[Any], settings: Any) -> list[Any]:
        """The Form of each result, from those of the operands. An unknown size is None."""
        raise NotImplementedError

    def build(
        self, builder: Builder, results: Sequence[View], operands: Sequence[Any], settings: Any
    ) -> None:
        """Add the steps that write all of `results`."""
        raise NotImplementedError

    def explain(self, on_host: Callable[[int], Any], settings: Any) -> None:
        """Raise for what the kernel has refused. `on_host(n)` gives operand n in NumPy."""

    def spoiled(self, operands: Sequence[Any], results: Sequence[Any], settings: Any) -> list[Any]:
        """Results of these Forms, with NaN for the NumPy operands that the kernel has refused.

        It serves callers that must not raise. With no results, they raise all the same.
        """
        return []

    def borrow(self, operands: Sequence[Any], to_host: Callable[[Any], Any], settings: Any) -> Any:
        """For an eager call on the CPU that has no program yet: its results, in NumPy, from the
        program of a similar call; or None, to have its own built.
        """

    def essential(self, settings: Any) -> Any:
        """Less what does not bear on the results, so that a compiler can merge equal calls."""
        return settings

    def formula(self, xp: Any, operands: Sequence[Array], settings: Any) -> list[Array]:
        """The results of a fused or a portable op, from what has derivatives of its own."""
        raise NotImplementedError

    def batch(self, xp: Any, operands: Sequence[Array], settings: Any, size: int) -> list[Array]:
        """The results under `vmap`. Every array is led by the mapped axis, of `size` or 1."""
        raise NotImplementedError

    def unread(self, settings: Any, wanted: tuple[bool, ...]) -> Set[int]:
        """The operands of which `vjp` needs only the Form. If all the `wanted` ones are among
        them, the op is linear in those.
        """
        is_linear = self.linear_in is not None and not any(wanted[1:])
        return {0} if is_linear else set()

    def jvp(self, xp: Any, call: Call, tangents: Sequence[Array | None]) -> Array:
        """The tangent of the result, from one for each operand. None is zero, but not all are."""
        raise NotImplementedError

    def vjp(
        self, xp: Any, call: Call, cotangent: Array, wanted: Sequence[bool]
    ) -> Sequence[Array | None]:
        """A cotangent for each operand that is `wanted`, and None for the others."""
        raise NotImplementedError


def stretched(xp: Any, operands: Sequence[Array], size: int) -> list[Array]:
    """The operands of `Op.batch`, with a mapped axis of `size` on each."""
    return [None if a is None else xp.broadcast_to(a, (size, *a.shape[1:])) for a in operands]
