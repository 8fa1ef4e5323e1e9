"""The commands. Their docstrings are their help."""

from queuewright.cli.app import app
from queuewright.cli.commands import aggregate, cluster, factorize, forecast, histories, replays

__all__ = ["aggregate", "app", "cluster", "factorize", "forecast", "histories", "replays"]
