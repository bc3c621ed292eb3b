"""Partition functions of lattice models, at every coupling from one run."""

from hepnest.lattice.custom import LocalAction
from hepnest.lattice.gauge import Gauge
from hepnest.lattice.job import load, partition_function
from hepnest.lattice.phi4 import Phi4
from hepnest.lattice.result import PartitionFunction
from hepnest.lattice.spins import Ising, Potts

__all__ = ["Gauge", "Ising", "LocalAction", "PartitionFunction", "Phi4", "Potts", "load", "partition_function"]
