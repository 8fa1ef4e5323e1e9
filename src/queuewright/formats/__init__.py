"""Files in and out: one module for each format."""

from queuewright.formats.anonymize import Anonymizer
from queuewright.formats.output import atomic_output, write_jobs, write_table
from queuewright.formats.read import read_history
from queuewright.formats.sacct_live import read_live_history
from queuewright.formats.site import import_history

__all__ = [
    "Anonymizer",
    "atomic_output",
    "import_history",
    "read_history",
    "read_live_history",
    "write_jobs",
    "write_table",
]
