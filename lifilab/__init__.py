"""A toolkit for visible light positioning and LiFi testbeds.

Each package's `__init__.pyi` lists what it exports. A name loads its module on first use, so that
importing lifilab costs nothing.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
