"""Lists what the public C++ headers declare. It reads the project's style of C++, not all of the language."""

import re
from collections.abc import Iterator
from pathlib import Path


def public_headers(root: Path) -> list[Path]:
    """Those that the two entry points reach, as the install rules find them."""
    found = [root / "weft.h", root / "interop/onnx.h"]
    for header in found:
        included = [root / name for name in re.findall(r"#include <weft/(.+)>", header.read_text())]
        found += [path for path in included if path not in found]
    return found


def _statements(code: str) -> Iterator[tuple[str, str]]:
    """Each declaration's text up to its braces, and what those hold."""
    start = opening = braces = parentheses = 0
    for place, character in enumerate(code):
        parentheses += (character == "(") - (character == ")")
        if parentheses > 0:
            continue
        if character == "{" and (braces := braces + 1) == 1:
            opening = place
        elif character == "}" and (braces := braces - 1) == 0:
            yield code[start:opening].strip(), code[opening + 1 : place]
            start = place + 1
        elif character == ";" and braces == 0:
            yield code[start:place].strip(), ""
            start = place + 1


def _declared(code: str, scope: str, is_public: bool) -> Iterator[str]:
    for head, body in _statements(code):
        if access := re.match(r"(public|protected|private):\s*", head):
            is_public, head = access[1] == "public", head[access.end() :]
        if not is_public or not head or re.match(r"using |friend |static_assert|namespace detail|virtual ~|~", head):
            continue
        if head.startswith("namespace"):
            yield from _declared(body, scope + "".join(f"{name}." for name in head.split("::")[1:]), True)
        elif kind := re.match(r"(enum class|class|struct) (\w+)", head):
            if not body.strip():
                continue
            yield scope + kind[2]
            if kind[1] == "enum class":
                yield from (f"{scope}{kind[2]}.{member}" for member in re.findall(r"\w+", body))
            else:
                yield from _declared(body, f"{scope}{kind[2]}.", kind[1] == "struct")
        elif operator := re.search(r"\boperator\s*(\(\)|[^\s(]+)", head):
            yield f"{scope}operator{operator[1]}"
        else:
            head = re.sub(r"\[\[.*?\]\]|requires.*", "", head)
            while (bare := re.sub(r"<[^<>]*>", " ", head)) != head:
                head = bare
            if member := re.search(r"\(\*(\w+)\)|\b([A-Za-z_]\w*)\s*(?:[(=]|$)", head):
                yield scope + (member[1] or member[2])


def declared_names(header: str) -> list[str]:
    """Public functions, classes, members and enumerators in order, as "compile" and "Kernel.run"."""
    code = re.sub(r"""//.*|^#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\]|\\.)'""", "", header, flags=re.M)
    return list(dict.fromkeys(_declared(code, "", True)))
