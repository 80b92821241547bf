"""`ulna.dropin` puts this folder in PYTHONPATH, so that a program's workers run on Ulna too."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

_folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _folder]

# Another environment's Python may lack Ulna, or have other plans.
if os.environ.get("ULNA_DROPIN") == sys.prefix and find_spec("ulna") is not None:
    import_module("ulna.dropin").install()

# This must not hide the installation's own module of the same name.
_itself = sys.modules.pop(__name__)
if find_spec(__name__) is None:
    sys.modules[__name__] = _itself
else:
    import_module(__name__)
