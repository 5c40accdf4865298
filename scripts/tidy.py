"""Runs clang-tidy on those of the given files that the build compiles, skipping any known to be clean.

A result is remembered under a hash of all that decides it, so it carries over to other checkouts.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# From release 22 on, the checks skip system headers, which halves their time.
TIDY = "clang-tidy-22"
# Clang reports what libstdc++ 12 uses inside std::stable_sort. GCC's build still reports our own deprecated calls.
QUIET_STABLE_SORT = "--extra-arg=-Wno-deprecated-declarations"


def fingerprint(entry: dict[str, str], settings: bytes) -> str:
    """Covers the flags, and the text of the source with all that it includes, comments and macros intact."""
    flags = shlex.split(entry["command"])[1:]
    del flags[flags.index("-o") : flags.index("-o") + 2]
    flags.remove("-c")
    command = ["clang++-22", *flags, "-E", "-frewrite-includes", "-w"]
    text = subprocess.run(command, cwd=entry["directory"], capture_output=True, check=False).stdout
    return hashlib.sha256((settings + " ".join(flags).encode() + text).replace(bytes(ROOT), b"")).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("cache", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    wanted = {file.resolve() for file in arguments.files}
    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    entries = {entry["file"]: entry for entry in commands if Path(entry["file"]).resolve() in wanted}
    settings = subprocess.check_output([TIDY, "--version"]).splitlines()[0] + (ROOT / ".clang-tidy").read_bytes()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    def is_clean(entry: dict[str, str]) -> bool:
        mark = arguments.cache / fingerprint(entry, settings)
        if mark.exists():
            return True
        command = [TIDY, "--quiet", QUIET_STABLE_SORT, "-p", str(arguments.build), entry["file"]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
            return False
        mark.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(is_clean, entries.values()))) else 1


if __name__ == "__main__":
    sys.exit(main())
