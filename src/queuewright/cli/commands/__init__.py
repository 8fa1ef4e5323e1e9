"""The commands. Their docstrings are their help."""

from queuewright.cli.app import app
from queuewright.cli.commands import aggregate, cluster, factorize, histories, replays

__all__ = ["aggregate", "app", "cluster", "factorize", "histories", "replays"]
