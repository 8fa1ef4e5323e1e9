"""Which GPU types jobs will land on, and how many of each will be wanted."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
