"""A call with no plan: `sort`, then `apply`."""

from collections.abc import Callable, Sequence
from typing import Any

from ungrid._backends.contract import Builder
from ungrid._backends.views import View
from ungrid._base.operation import Array, Form
from ungrid._engine.sizes import Maker

from .derivatives import Transform
from .eager import HOST
from .op import Op
from .transforms import APPLY, SORT


class _OneShot(Op):
    """It gives the result, and the table that the rules of `apply` need."""

    operands = APPLY.operands[:-1]
    is_fused = is_eager = True

    def results(self, device: Maker, operands: Sequence[Any], settings: Transform) -> list[Form]:
        tables = SORT.results(device, operands[1:], settings)
        return [*APPLY.results(device, operands, settings), *tables]

    def build(
        self,
        builder: Builder,
        results: Sequence[View],
        operands: Sequence[Any],
        settings: Transform,
    ) -> None:
        result, table = results
        SORT.build(builder, [table], operands[1:], settings)
        builder.wait()  # for the sort alone, so that the host goes on while the transform runs
        APPLY.build(builder, [result], [*operands, table], settings)

    def explain(self, on_host: Callable[[int], Any], settings: Transform) -> None:
        APPLY.explain(on_host, settings)

    def borrow(self, operands: Sequence[Any], to_host: Callable[[Any], Any], settings: Any) -> Any:
        if (tables := SORT.borrow(operands[1:], to_host, settings)) is None:
            return None
        arrays = [None if array is None else to_host(array) for array in operands]
        return [*HOST.run(APPLY, [*arrays, *tables], settings), *tables]

    def formula(self, xp: Any, operands: Sequence[Array], settings: Any) -> list[Array]:
        (table,) = xp.run(SORT, operands[1:], settings)
        return [xp.run(APPLY, (*operands, table), settings)[0], table]


ONE_SHOT = _OneShot("one_shot")
