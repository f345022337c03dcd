"""Patch what programs are built from. They are cached, so those built before must go."""

from collections import Counter

import pytest

from ungrid._engine import methods
from ungrid._frameworks import programs


class Tuning:
    def __enter__(self):
        self._patch = pytest.MonkeyPatch()
        return self

    def __exit__(self, *_):
        self._patch.undo()
        programs._prepared.clear()

    def set(self, name, value):
        self._patch.setattr(name, value)
        programs._prepared.clear()

    def borrow_at_once(self):
        self.set("ungrid._frameworks.borrowing._OWN_SIZES", 0)
        self.set("ungrid._frameworks.borrowing._misses", Counter())

    def sum_what_the_cpu_does(self):
        """A GPU sums short axes only of grids that are too large for quick tests."""
        cheapest = methods._cheapest

        def follow(device, shape, count, tol):
            rests = [
                tuple(size if axis in method.axes else 1 for axis, size in enumerate(shape))
                for method in cheapest("cpu", shape, count, tol)
            ]
            return [
                methods.all_gridded(device, rest, count, tol, None)
                if max(rest) > 1
                else methods.EXACT
                for rest in rests
            ]

        self.set("ungrid._engine.methods._cheapest", follow)

    def thread_everything(self):
        self.set("ungrid._backends.cpu.runtime.threads.GRAIN", 0)
