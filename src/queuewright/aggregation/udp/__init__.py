"""A software data path: real sums over UDP, by the same slot, window and lending code as the model.

It shows that the protocol is right. It is not fast.
"""

from queuewright.aggregation.udp.fabric import Fabric, all_reduce
from queuewright.aggregation.udp.port import Faults
from queuewright.aggregation.udp.worker import Worker

__all__ = ["Fabric", "Faults", "Worker", "all_reduce"]
