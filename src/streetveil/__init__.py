"""Streetveil finds faces and licence plates in photos, panoramas and video, and destroys them.

The names in `__init__.pyi` are the public interface. The modules below them may change.
"""

import lazy_loader

# Each name loads when it is first used, so a worker process starts with only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
