"""The subcommands. A suite is a module with a docstring and two functions, listed in `SUITES`:

- ``add_options(parser)`` declares its options;
- ``run(options, device, report)`` measures, and sets ``report.failed`` if a result is wrong.

Suites import their peers only when run. A suite is itself imported only when asked for, so those
that use ungrid's public names alone run on any release from 0.2.0.
"""

from importlib import import_module
from types import ModuleType

SUITES = [
    "speed",
    "jobs",
    "extra",
    "batch",
    "real",
    "type3",
    "corners",
    "memory",
    "growth",
    "first-call",
    "chart",
    "stages",
    "threads",
    "adapters",
    "gradients",
    "stencil",
    "ctc",
    "sense",
    "solve",
    "phase",
    "packages",
    "errors",
]


def load_suite(name: str) -> ModuleType:
    return import_module(f".{name.replace('-', '_')}", __package__)
