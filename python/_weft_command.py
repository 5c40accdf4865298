"""The `weft` command of the wheel. It lies outside the package, so that starting it loads neither NumPy nor LLVM."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    folder = Path(__file__).resolve().parent / "weft" / "bin"
    # The loader finds the libraries from the program's folder, which it cannot know in a chroot without /proc.
    if not Path("/proc/self/exe").exists():
        os.environ["LD_ORIGIN_PATH"] = str(folder)
    os.execv(folder / "weft", ["weft", *sys.argv[1:]])
