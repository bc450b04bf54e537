import os
import signal
import sys
from typing import NoReturn

from kernmill import binary


def main() -> NoReturn:
    # Python ignores these, which the program and its compilers would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("KERNMILL_PYTHON", sys.executable)
    os.execv(binary(), ["kernmill", *sys.argv[1:]])


if __name__ == "__main__":
    main()
