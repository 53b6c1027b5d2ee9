"""One binary network in bitfleet and in other engines, and where bitfleet's time goes.

    python benchmarks/same_network.py [MODEL_OR_PRESET ...] [--seconds S] [--method NAME]

Each engine tries several graphs of the network, and its fastest stands for it.
"""

import argparse

from other_engines import report
from other_engines.comparison import compare
from rich.console import Console

from bitfleet.peer_timing.models import PRESETS, bench_model


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(PRESETS))
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--method", action="append", help="besides source and the default; all if not given")
    options = parser.parse_args(arguments)
    console = Console(markup=False, highlight=False, emoji=False, width=140)
    for name in options.models:
        comparison = compare(bench_model(name), options.seconds, options.method)
        console.print(report.heading(name, comparison), *report.tables(comparison))
        console.print(*report.findings(comparison), "", sep="\n", soft_wrap=True)


if __name__ == "__main__":
    main()
