"""Finds types of one name in one namespace of different files. The linker would silently mix their members."""

import re
import sys
from collections import defaultdict
from pathlib import Path

DEFINITION = re.compile(r"(?:struct|class|enum class) (\w+)(?: final| : [^;]*)? \{")


def main() -> int:
    places = defaultdict(set)
    for file in sys.argv[1:]:
        namespaces = []
        for line in Path(file).read_text().splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                namespaces.append(opened[1] or file)
            elif line.startswith("}  // namespace"):
                namespaces = namespaces[:-1]
            elif namespaces and (defined := DEFINITION.match(line)):
                places["::".join([*namespaces, defined[1]])].add(file)
    repeated = {name: files for name, files in places.items() if len(files) > 1}
    for name, files in repeated.items():
        print(f"{name} is defined in {' and '.join(sorted(files))}. Rename one.")
    return int(bool(repeated))


if __name__ == "__main__":
    sys.exit(main())
