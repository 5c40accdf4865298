#pragma once

#include <weft/interop/onnx/node.h>

#include <string>

namespace weft::importer {

/// The integers as int8 or uint8, by a formula. The bytes stay a parameter.
Value unpacked(const std::string& name, const PackedTensor& packed, KnownValues& known);

/// Element `position` of a row of `bits`-wide integers, from the byte that holds it.
Expr bit_field(const Expr& byte, const Expr& position, int bits, bool is_signed);

/// How scales and zero points lie against a tensor.
struct Granularity {
  int64_t axis = 1;   ///< of a vector of them, or of blocks
  int64_t block = 0;  ///< elements that share one along `axis`; 0 unless there are blocks
};

/// `integers` with the operands `scale` and `zero_point` of the node, either of which may be left out.
Quantized quantized_by(const Node& n, const Tensor& integers, size_t scale, size_t zero_point, Granularity granularity);

/// The element that a broadcast puts at `at`, as a constant where that is known.
Expr broadcast_element(const Tensor& tensor, const Indices& at);

/// The integer at `at` less its zero point, as an int32.
Expr centred(const Quantized& q, const Indices& at);

/// The floats that `q` stands for.
Value dequantized(const std::string& name, const Quantized& q, DType type);

/// `x` on the scale and zero point of `like`, saturated to `type`, or to `bits` of it.
Tensor quantize(const std::string& name, const Value& x, const Quantized& like, DType type, int bits = 0);

/// int32 sums whose terms read the 8-bit integers themselves.
Tensor integer_matmul(const std::string& name, const Quantized& a, const Quantized& b);

/// The result of a Conv, Gemm or MatMul as scaled int32 sums, if its operands allow that. `floats` is its plain result.
std::optional<Value> integer_product(const Node& n, const Tensor& floats);

}  // namespace weft::importer
