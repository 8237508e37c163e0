"""Writes the seeded benchmark networks to a folder."""

import argparse
from pathlib import Path

from . import EVERY_NETWORK

parser = argparse.ArgumentParser(prog="python -m tools.dev.networks", description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder

for network in EVERY_NETWORK.values():
    print(network.write(folder), "x".join(map(str, network.shape)))
