"""A site's Slurm configuration, as the values that a replay runs on."""

from queuewright.formats.slurm_settings.keys import conf_lines, with_setting
from queuewright.formats.slurm_settings.read import is_settings, read_settings

__all__ = ["conf_lines", "is_settings", "read_settings", "with_setting"]
