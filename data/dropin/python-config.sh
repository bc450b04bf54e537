#!/bin/sh
# Python's shell script of this name holds the flags that Python itself was compiled with. Its twin
# in Python asks sysconfig, as setuptools does.
exec "$(dirname "$0")/python" -c 'import runpy, sysconfig
runpy.run_path(sysconfig.get_config_var("LIBPL") + "/python-config.py", run_name="__main__")' "$@"
