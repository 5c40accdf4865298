"""Every public name of the C++ library is in Python, or is listed here with the reason why not."""

import ast
import enum
import fnmatch
import functools
import re
from pathlib import Path

from headers import declared_names, public_headers

import weft

LEFT_OUT = {
    "arrays take the place of buffers, and NumPy reads and writes them": (
        "Buffer Buffer.* from_dlpack to_dlpack to_dlpack_versioned read_npy write_npy"
    ),
    "a type or a status is its name, which NumPy answers questions about": (
        "name_of parse_dtype dtype_of byte_size is_float is_integer is_signed_integer is_unsigned_integer"
    ),
    "a pool written in Python would take the GIL for every task": "ThreadPool ThreadPool.* default_pool",
    "a stream is its handle, as a number": "GpuStream GpuStream.*",
    "an error names the limit that was passed": "limits.*",
    "Python has None for a missing value": "Expr.defined Tensor.defined",
    "not public, as the header says": "*.operator-> Tensor.component Schedule.graph",
    "Python cannot overload these, and has &, | and ~": "operator&& operator|| operator!",
    "Python has copy.copy": "Schedule.operator=",
    "a number, a list or a string is passed as it is": "Padding Padding.*",
    "it has no effect": "TuneOptions.always_interpret",
    "it is sys.maxsize": "VerifyOptions.all",
}

# The functions whose keywords are the fields of each struct.
KEYWORDS = {
    "AutoScheduleOptions": "auto_schedule auto_space best_schedule",
    "BindOptions": "Kernel.bind",
    "BlockOptions": "col2im im2col",
    "CompileOptions": "compile auto_compile",
    "ConvOptions": "conv conv_integer",
    "ConvTransposeOptions": "conv_transpose",
    "EinsumOptions": "einsum",
    "ExplainOptions": "explain",
    "ExportOptions": "export_kernel",
    "GlobalPoolOptions": "global_max_pool global_average_pool",
    "LowerOptions": "lower",
    "MatMulOptions": "matmul",
    "OnnxOptions": "import_onnx",
    "OperatorCall": "call_operator",
    "PaddleConvTransposeOptions": "paddle_conv2d_transpose paddle_depthwise_conv2d_transpose",
    "PoolOptions": "max_pool max_pool_with_indices average_pool",
    "ScanOptions": "scan scan_tuple",
    "TuneOptions": "tune",
    "TvmConvOptions": "tvm_conv2d_nchw",
    "VerifyOptions": "verify verify_results",
}

OPERATORS = dict(
    pair.split(":")
    for pair in [
        *["+:add", "-:sub", "*:mul", "/:truediv", "%:mod", "==:eq", "!=:ne", "<:lt", "<=:le", ">:gt", ">=:ge"],
        *["&:and", "|:or", "^:xor", "~:invert", "<<:lshift", ">>:rshift", "():call", "[]:getitem"],
    ]
)


def lookup(name: str) -> object:
    return functools.reduce(lambda scope, part: getattr(scope, part, None), name.split("."), weft)


def is_bound(name: str) -> bool:
    scope, _, member = name.rpartition(".")
    if name in KEYWORDS or member == scope:  # the latter is a constructor
        return True
    if scope in KEYWORDS:
        signatures = [lookup(function).__nb_signature__[0][0] for function in KEYWORDS[scope].split()]
        return all(re.search(rf"[( ]{member}: ", signature) for signature in signatures)
    if member.startswith("operator") and not member.isidentifier():
        return f"__{OPERATORS.get(member.removeprefix('operator'))}__" in vars(lookup(scope or "Expr"))
    return lookup(name) is not None or member in getattr(lookup(scope), "__dataclass_fields__", ())


def missing(names: list[str]) -> list[str]:
    patterns = " ".join(LEFT_OUT.values()).split()
    return [name for name in names if not any(fnmatch.fnmatchcase(name, p) for p in patterns) and not is_bound(name)]


def public_names(root: Path) -> list[str]:
    headers = [h for h in public_headers(root) if h.name != "onnx.h" or hasattr(weft, "import_onnx")]
    return [name for header in headers for name in declared_names(header.read_text())]


def test_every_public_name_is_bound_or_listed(root: Path) -> None:
    assert missing(public_names(root)) == []


def test_nothing_is_listed_in_vain(root: Path) -> None:
    names = public_names(root)
    assert [pattern for pattern in " ".join(LEFT_OUT.values()).split() if not fnmatch.filter(names, pattern)] == []


def test_new_names_are_noticed(root: Path) -> None:
    header = (root / "compiler/kernel.h").read_text()
    for place, addition in [
        ("struct CompileOptions {", "std::function<void(int)> on_pass = {};"),
        ("class Kernel {\n public:", "[[nodiscard]] std::vector<int> clone(int n = {}) const { return {n}; }"),
        (" private:", "void hidden();"),
        ("namespace weft {", "template <class T = void>\nstd::map<int, T>\nlink(const Options& options = {});"),
    ]:
        header = header.replace(place, f"{place}\n{addition}")
    assert missing(declared_names(header)) == ["link", "CompileOptions.on_pass", "Kernel.clone"]


def test_enumerations_keep_their_order(root: Path) -> None:
    names = public_names(root)
    kinds = [name for name in names if isinstance(lookup(name), enum.EnumType)]
    assert len(kinds) >= 10
    for kind in kinds:
        assert [f"{kind}.{member.name}" for member in lookup(kind)] == fnmatch.filter(names, f"{kind}.*")


def test_the_stub_declares_and_documents_the_module() -> None:
    stub = ast.parse(Path(weft.__file__).with_name("_core.pyi").read_text())
    declared = {n.name: ast.get_docstring(n) for n in stub.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    assert set(declared) == {name for name in vars(weft._core) if not name.startswith("_")}
    assert [name for name, text in declared.items() if not text] == []
