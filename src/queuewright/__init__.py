"""Why jobs wait on a GPU or HPC cluster, and what a change would gain.

Names are imported on first use, so that `qw --help` loads neither Numba nor Polars.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
