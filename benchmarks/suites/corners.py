"""Awkward inputs, beside what a user would do instead, on one CPU thread or a GPU.

Where sizes change, every call has a new one, and the clock starts after a warm-up on others.
"""

import argparse
import statistics
import sys

from ..contestants import OURS
from ..corners import CORNERS, Corner
from ..devices import Device
from ..peaks import peak_bytes
from ..report import Report, megabytes, milliseconds
from ..timing import interleave


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="by default, all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the larger sizes")


def run(options: argparse.Namespace, device: Device, report: Report) -> None:
    corners = CORNERS
    if device.name == "cuda":
        from .. import gpu_corners

        corners = gpu_corners.CORNERS
    cases = options.cases or [*corners]
    if unknown := [name for name in cases if name not in corners]:
        raise SystemExit(f"No case {unknown[0]} on this device. Choose from {', '.join(corners)}.")
    report.items([f"{name}: {corners[name][0]}" for name in cases])
    report.table("Case", "By", "Milliseconds", "Over ours", "Peak MB", "Error")
    for case in cases:
        corner = corners[case][1](options.scale)
        figures = _measure(device, corner)
        for name, own in figures.items():
            ratio = own["seconds"] / figures[OURS]["seconds"]
            failed = name == OURS and not own["error"] <= corner.tol
            cells = milliseconds(own["seconds"]), f"{ratio:.2f}", megabytes(own["bytes"])
            report.row(case, name, *cells, f"{own['error']:.0e}{' **FAILED**' * failed}")
            report.record("rows", {"case": case, "name": name, "failed": failed} | own)
            report.failed |= failed


def _measure(device: Device, corner: Corner) -> dict[str, dict[str, float]]:
    figures = {}
    for name, call in corner.calls.items():
        for _ in range(corner.warm_up):
            call()
        if torch := sys.modules.get("torch"):  # what it holds idle on a GPU would be reused unseen
            torch.cuda.empty_cache()
        figures[name] = {"bytes": peak_bytes(device, call)["peak"], "error": corner.error(call())}
    for name, times in interleave(device, corner.calls, 1, lambda *_: None).items():
        figures[name]["seconds"] = statistics.median(times)
    return figures
