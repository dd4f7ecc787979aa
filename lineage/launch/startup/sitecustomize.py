"""Python runs this when it starts under `lineage run`. Any version may, so it uses no new syntax."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
try:
    if hasattr(sys, "addaudithook"):
        __import__("_lineage_early").start()
finally:
    sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]

# Run the module of the same name that this one hides.
_ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as _error:
    if getattr(_error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _ours)
