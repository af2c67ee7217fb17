"""Lets a script import from its project. The host fills in `PROJECT`.

The project goes ahead of installed packages but behind the standard library, which PYTHONPATH cannot arrange:
there, a project's `types.py` or `json.py` would break nearly every import.
"""

import os
import sys

PROJECT = ""

# This module hides the installation's own of the same name, which must still run.
folder = os.path.dirname(__file__)
this = sys.modules.pop(__name__)
position = sys.path.index(folder)
sys.path[:] = [entry for entry in sys.path if entry != folder]
try:
    __import__(__name__)
except ImportError:
    pass
finally:
    sys.modules.setdefault(__name__, this)
    sys.path.insert(position, folder)
    library = os.path.dirname(os.__file__)
    standard = [index for index, entry in enumerate(sys.path) if entry == library or entry.endswith("lib-dynload")]
    sys.path.insert(standard[-1] + 1 if standard else len(sys.path), PROJECT)
