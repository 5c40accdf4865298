#include <weft/interop/onnx/quantized.h>
#include <weft/ir/definition.h>
#include <weft/ir/fold.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <cmath>

namespace weft::importer {
namespace {

/// The elements of a tensor that the model stores. Empty for any other.
std::vector<double> stored_values(const Node& n, const Tensor& tensor) {
  if (!tensor->table && tensor->kind != Definition::Kind::parameter) return {};
  const Buffer& buffer = tensor->table ? *tensor->table : n.known.of(tensor);
  std::vector<double> values(buffer.size());
  for (int64_t i = 0; i < buffer.size(); ++i) values[i] = buffer.get(i);
  return values;
}

bool is_uniform(const std::vector<double>& values) {
  return !values.empty() && std::ranges::count(values, values[0]) == std::ssize(values);
}

Tensor over_blocks(const std::string& name, const Tensor& operand, const Shape& shape, size_t axis, int64_t block) {
  Shape blocks = shape;
  blocks[axis] = tidy((shape[axis] + (block - 1)) / block);
  if (!std::ranges::equal(operand.shape(), blocks, same_extent)) {
    fail<DefinitionError>("block_size {} needs scales and zero points of shape {}, not {}", block, describe(blocks),
                          describe(operand.shape()));
  }
  return compute(name, shape, [&](Indices at) {
    at[axis] = tidy(at[axis] / block);
    return operand(at);
  });
}

/// Operand `i` with rank 0 or that of `shape`, to which it broadcasts.
Tensor spread(const Node& n, size_t i, const Shape& shape, Granularity granularity) {
  const Tensor& operand = n.input(i);
  const std::string name = fmt::format("{}.input{}", n.name, i);
  Shape aligned(shape.size(), 1);
  if (element_count(operand.shape()).as_integer() == 1) {
    aligned.clear();
  } else if (granularity.block > 0) {
    return over_blocks(name, operand, shape, axis_in(granularity.axis, std::ssize(shape)), granularity.block);
  } else if (operand.rank() == 1) {
    aligned[axis_in(granularity.axis, std::ssize(shape))] = operand.shape()[0];
  } else {
    aligned = operand.shape();
  }
  const auto fits = [](const Expr& a, const Expr& b) { return a.as_integer() == 1 || same_extent(a, b); };
  if (!aligned.empty() && !std::ranges::equal(aligned, shape, fits)) {
    fail<DefinitionError>("input {} of shape {} does not fit axis {} of {}", i, describe(operand.shape()),
                          granularity.axis, describe(shape));
  }
  const std::vector<double> values = stored_values(n, operand);
  if (is_uniform(values)) return constant(name, Buffer::of(operand.type(), {}, {values[0]}));
  return reshaped(name, operand, aligned);
}

Expr zero_point_at(const Quantized& q, const Indices& at, DType type) {
  return q.zero_point.defined() ? tidy(cast(type, broadcast_element(q.zero_point, at))) : make_zero(type);
}

Expr scale_at(const Quantized& q, const Indices& at) { return fold(cast(f32, broadcast_element(q.scale, at))); }

/// Whether quantizing the floats of `a` as `b` says gives the integers of `a` again.
bool round_trips(const Quantized& a, const Quantized& b, DType type) {
  if (!a.integers.defined() || a.integers.type() != type || !a.is_per_tensor() || !b.is_per_tensor()) return false;
  // Within this range, no 16-bit integer times the scale overflows or is subnormal.
  const bool is_ordinary = a.known_scales.size() == 1 && std::abs(std::log2(a.known_scales[0])) < 100;
  return is_ordinary && a.known_scales == b.known_scales && equal(zero_point_at(a, {}, i32), zero_point_at(b, {}, i32));
}

}  // namespace

Expr bit_field(const Expr& byte, const Expr& position, int bits, bool is_signed) {
  const Expr field = (byte >> cast(u8, position % (8 / bits) * bits)) & ((1 << bits) - 1);
  const int sign = 1 << (bits - 1);
  return is_signed ? cast(i8, field ^ sign) - sign : field;
}

Value unpacked(const std::string& name, const PackedTensor& packed, KnownValues& known) {
  const int64_t per_byte = 8 / packed.bits;
  const Shape shape(packed.shape.begin(), packed.shape.end());
  const bool rows_are_whole = !packed.shape.empty() && packed.shape.back() % per_byte == 0;
  std::vector<int64_t> stored = rows_are_whole ? packed.shape : packed.bytes.shape();
  if (rows_are_whole) stored.back() /= per_byte;
  const Tensor bytes = known.weights(
      name + ".packed", Buffer::view(packed.bytes.data(), u8, stored, {}, std::make_shared<Buffer>(packed.bytes)));
  const Tensor integers = compute(name, shape, [&](Indices at) {
    if (!rows_are_whole) at = {tidy(flatten(at, shape))};
    const Expr position = std::exchange(at.back(), at.back() / per_byte);
    return bit_field(bytes(at), position, packed.bits, packed.is_signed);
  });
  return {.tensor = integers, .fixed = true, .bits = packed.bits};
}

Quantized quantized_by(const Node& n, const Tensor& integers, size_t scale, size_t zero_point,
                       Granularity granularity) {
  check_range("block_size", {granularity.block}, 0);
  Quantized q{integers};
  if (n.given(scale)) {
    check_float("the scale", n.input(scale));
    q.scale = spread(n, scale, integers.shape(), granularity);
    if (q.scale.rank() == 0 || n.input(scale).rank() == 1) q.known_scales = stored_values(n, n.input(scale));
    if (is_uniform(q.known_scales)) q.known_scales.resize(1);
  }
  if (n.given(zero_point)) {
    if (!is_integer(n.input(zero_point).type())) {
      fail<DefinitionError>("the zero point must hold integers, not {}", name_of(n.input(zero_point).type()));
    }
    const Tensor zero = spread(n, zero_point, integers.shape(), granularity);
    if (zero.rank() > 0 || !zero->table || zero->table->get(0) != 0) q.zero_point = zero;
  }
  return q;
}

Expr broadcast_element(const Tensor& tensor, const Indices& at) {
  if (tensor.rank() == 0 && tensor->table) return element_of(*tensor->table, 0);
  return tensor(broadcast_index(tensor.shape(), at));
}

Expr centred(const Quantized& q, const Indices& at) {
  const Expr integer = cast(i32, q.integers(at));
  return q.zero_point.defined() ? integer - zero_point_at(q, at, i32) : integer;
}

Value dequantized(const std::string& name, const Quantized& q, DType type) {
  const auto element = [&](const Indices& at) { return cast(type, cast(f32, centred(q, at)) * scale_at(q, at)); };
  return {.tensor = compute(name, q.integers.shape(), element), .quantized = q};
}

Tensor quantize(const std::string& name, const Value& x, const Quantized& like, DType type, int bits) {
  const Quantized& q = x.quantized;
  if (bits == 0 && round_trips(q, like, type)) return q.integers;
  return compute(name, x.tensor.shape(), [&](const Indices& at) {
    // Sums meet the quotient of the scales, as in onnxruntime's integer kernels.
    const Expr steps = q.integers.defined() && q.integers.type() == i32
                           ? cast(f32, centred(q, at)) * fold(scale_at(q, at) / scale_at(like, at))
                           : cast(f32, x.tensor(at)) / scale_at(like, at);
    const Expr level = like.zero_point.defined() ? round(steps) + zero_point_at(like, at, f32) : round(steps);
    if (bits == 0) return cast(type, level);
    const int least = is_signed_integer(type) ? -(1 << (bits - 1)) : 0;
    return cast(type, clamp(level, least, least + (1 << bits) - 1));
  });
}

}  // namespace weft::importer
