"""The process in which the probe times this machine. The plan's numbers come on standard input."""

import sys

from bitfleet.device_profiles._probe import lib

if __name__ == "__main__":
    numbers = [int(word) for word in sys.stdin.read().split()]
    sys.exit(lib.bf_probe_hosted(numbers, len(numbers), int(sys.argv[1])))
