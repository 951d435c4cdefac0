"""Shows stored scenes in vuer's viewer: `python -m scenelog.view STORE`, or `to_scene`.

Both need vuer, which the extra `view` installs.
"""

from ._scene.page import to_scene

__all__ = ["to_scene"]
