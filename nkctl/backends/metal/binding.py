"""Importing PyObjC's Metal, so that a broken install is not a traceback.

A selector `a:b:` is the method `a_b_`. A method with an NSError gives a pair, and one that fails
without gives None. Python has no event loop to drain what Metal autoreleases, so calls that are
made often go inside `objc.autorelease_pool()`.
"""

from __future__ import annotations

from nkctl.data.errors import UnavailableError

__all__ = ["Foundation", "Metal", "objc"]

try:
    import Foundation
    import Metal
    import objc
except ImportError as error:
    raise UnavailableError(f"PyObjC's Metal cannot be imported: {error}") from None
