"""The time of one item in a batch that shares its points, over that of an item alone. Planned."""

import argparse
import statistics
from dataclasses import replace

from ..cases import make_problem
from ..contestants.ours import Ungrid
from ..devices import Device
from ..options import add_problem_options, chosen_cases
from ..report import Report, milliseconds
from ..timing import interleave


def add_options(parser: argparse.ArgumentParser) -> None:
    add_problem_options(parser, ["coils", "radial-3d", "slices"])
    parser.add_argument("--items", type=int, default=16)


def run(options: argparse.Namespace, device: Device, report: Report) -> None:
    cases = chosen_cases(options)
    report.items([f"{case.name}: {replace(case, batch=1).describe()}" for case in cases])
    report.table("Case", "Type", "Alone, ms", f"One of {options.items}, ms", "Ratio")
    for case in cases:
        for type in options.types:
            problems = {
                items: make_problem(device, replace(case, batch=items), type)
                for items in (1, options.items)
            }
            calls = {n: Ungrid().prepare(each, "planned", 1, "") for n, each in problems.items()}
            for call in calls.values():
                call()
            times = interleave(device, calls, 1, lambda *_: None)
            alone, one = (statistics.median(times[items]) / items for items in (1, options.items))
            report.row(case.name, type, *map(milliseconds, (alone, one)), f"{one / alone:.2f}")
            report.record("rows", {"case": case.name, "type": type, "alone": alone, "one": one})
