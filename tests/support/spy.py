"""See which ops a call runs."""

from typing import Any, NamedTuple

from ungrid._frameworks.transforms import APPLY, SORT, Transform


class Run(NamedTuple):
    operands: Any
    operation: Any
    results: Any


def record_runs(xp, patch):
    """Lists, by the op's name, that grow with each op that a namespace or a bridge runs."""
    log, run = {"sort": [], "apply": []}, xp.run

    def spy(op, operands, settings, *wait):
        results = run(op, operands, settings, *wait)
        log.setdefault(op.name, []).append(Run(operands, settings.operation, results))
        return results

    patch(xp, "run", spy)
    return log


def sort_and_apply(xp, source, points, lengths, frequencies, shape, operation):
    """Any operation, even one that no public function makes."""
    sets, settings = (points, lengths, frequencies), Transform(shape, operation)
    (table,) = xp.run(SORT, sets, settings)
    return xp.run(APPLY, (source, *sets, table), settings)[0]
