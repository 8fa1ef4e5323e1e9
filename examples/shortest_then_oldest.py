"""Short jobs first, until a job has waited a day: `qw compare LOG --policy easy --policy FILE`."""

import numpy as np


def policy(queue):
    """One score for each waiting job. The lowest starts first."""
    return np.where(queue.wait_s > 86_400, -queue.wait_s, queue.limit_s)
