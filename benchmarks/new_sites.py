"""Accuracy of a supernet's networks on its held-out photos and, untaught and unadapted, at other sites.

python benchmarks/new_sites.py office.bfs office/webcam office/dslr --architectures largest,NAME@128
"""

import argparse
from pathlib import Path

import numpy as np

from bitfleet import families
from bitfleet.data import load_recording
from bitfleet.model import load_supernet
from bitfleet.search import Scorer
from bitfleet.search.images import source_dataset
from bitfleet.search.scorer import accuracy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("supernet")
    parser.add_argument("sites", nargs="+", type=Path, help="each has a folder for each class")
    parser.add_argument("--architectures", required=True, help="with commas between")
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    scorer = Scorer(supernet, source_dataset(supernet, file=options.supernet))

    print("| Network | Held-out |", *(f"{site.name} |" for site in options.sites), "Mean of the sites |")
    print("|---" + "|--:" * (len(options.sites) + 2) + "|")
    for text in options.architectures.split(","):
        architecture = families.parse_architecture(supernet, text)
        model = scorer.deployable(architecture)
        sites = [
            accuracy(model, load_recording(site, architecture.input_shape, model.labels, fit=model.fit))
            for site in options.sites
        ]
        figures = scorer.full_score(architecture), *sites, np.mean(sites)
        print(f"| `{text}` |", *(f"{100 * figure:.1f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
