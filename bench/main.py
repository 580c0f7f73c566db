"""Runs the parts of the benchmark that are named, or all of them."""

import os
import sys
import tempfile

import frames
import hooks
import inside
import instructions
import outliers
import python_hooks
import reports
import services
import stalls
import trees
from common import ROOT, output

PARTS = {
    "calls": hooks.calls,
    "instructions": instructions.counts,
    "start": hooks.start,
    "large": hooks.large,
    "memory": hooks.memory,
    "explanations": hooks.explanations,
    "inside": inside.costs,
    "mysteries": inside.mysteries,
    "outliers": outliers.shares,
    "accuracy": hooks.accuracy,
    "sqlite": services.sqlite,
    "redis": services.redis,
    "stalls": stalls.costs,
    "trees": trees.attaching,
    "library": frames.library,
    "python": frames.python,
    "python-hooks": python_hooks.costs,
    "reports": reports.scaling,
    "diff": reports.diff,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"there is no part {unknown.pop()}; the parts are {', '.join(PARTS)}")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    output("gcc", "-O2", "-pthread", "-rdynamic", ROOT / "bench/target.c", "-o", "target")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
