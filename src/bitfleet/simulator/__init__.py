"""Fleet files, the virtual clock, execution on cores or a cluster, results and the report."""

from bitfleet.simulator.executors import InlineExecutor, ProcessExecutor
from bitfleet.simulator.loaded_fleet import Fleet, load_fleet
from bitfleet.simulator.simulation import Outcome, Simulation

__all__ = ["Fleet", "InlineExecutor", "Outcome", "ProcessExecutor", "Simulation", "load_fleet"]
