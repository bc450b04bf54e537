"""Puts the build under test in place in every Python of a run, subprocesses included."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

import kernmill_imports

kernmill_imports.install()

# This file hides the installation's own, which must still run.
here = os.path.dirname(__file__)
hidden = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != here])
if hidden is not None and hidden.loader is not None:
    sys.modules[__name__] = module_from_spec(hidden)
    hidden.loader.exec_module(sys.modules[__name__])
