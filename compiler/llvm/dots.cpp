// Dot products of words. Every instruction here is exact: x86's `vpmaddubsw`, which saturates, is never used.

#include <weft/compiler/llvm/dots.h>
#include <weft/ir/words.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace weft {
namespace {

/// No instruction takes fewer words.
constexpr int least_lanes = 4;

/// `count` lanes from `first` on, with anything past the end.
Value slice(const Builder& out, Value vector, int first, int count) {
  if (first == 0 && count == lanes_of(vector)) return vector;
  std::vector<int> picks;
  for (int lane = first; lane < first + count; ++lane) picks.push_back(lane < lanes_of(vector) ? lane : 0);
  return out.shuffle(vector, nullptr, picks);
}

using Instruction = std::function<Value(std::vector<Value> operands)>;

/// Applies an instruction of up to `widest` lanes to vectors of any width.
Value in_pieces(const Builder& out, const std::vector<Value>& operands, int widest, const Instruction& instruction) {
  const int lanes = lanes_of(operands[0]);
  const int whole = std::max(least_lanes, static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))));
  const auto part = [&](int first, int count) {
    std::vector<Value> sliced;
    for (Value operand : operands) sliced.push_back(slice(out, operand, first, count));
    return sliced;
  };
  if (whole <= widest) return slice(out, instruction(part(0, whole)), 0, lanes);
  Value low = in_pieces(out, part(0, whole / 2), widest, instruction);
  Value high = in_pieces(out, part(whole / 2, std::max(lanes - whole / 2, 2)), widest, instruction);
  std::vector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(lane);
  return out.shuffle(low, slice(out, high, 0, whole / 2), picks);
}

/// Releases of LLVM disagree on whether these intrinsics take vectors of words or of their parts.
Value call(const Builder& out, const std::string& name, std::vector<LLVMTypeRef> overloads, std::vector<Value> args) {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  std::vector<LLVMTypeRef> types(args.size());
  LLVMGetParamTypes(LLVMIntrinsicGetType(out.module().context(), id, overloads.data(), overloads.size()), types.data());
  for (size_t i = 0; i < args.size(); ++i) args[i] = LLVMBuildBitCast(out.get(), args[i], types[i], "");
  return out.intrinsic(name, std::move(overloads), std::move(args));
}

Value add(const Builder& out, Value total, Value value) {
  return total != nullptr ? LLVMBuildAdd(out.get(), total, value, "") : value;
}

/// Two bytes as two 16-bit parts.
Value widen_pair(const Builder& out, Value word, DType part) {
  if (byte_size(part) == 2) return word;
  const Module& module = out.module();
  const int lanes = lanes_of(word);
  Value bytes = LLVMBuildBitCast(out.get(), word, module.type(part, 2 * lanes), "");
  return LLVMBuildBitCast(out.get(), out.operation(Op::cast, i16, part, std::array{bytes}), module.type(i32, lanes),
                          "");
}

Value add_pairs_on_x86(const Builder& out, Value a, Value b, Value total) {
  const Module& module = out.module();
  const int widest = module.has_feature("avx512bw") ? 16 : module.has_feature("avx2") ? 8 : 4;
  return add(out, total, in_pieces(out, {a, b}, widest, [&](std::vector<Value> words) {
               const int lanes = lanes_of(words[0]);
               const char* name = lanes == 16 ? "avx512.pmaddw.d.512" : lanes == 8 ? "avx2.pmadd.wd" : "sse2.pmadd.wd";
               return call(out, fmt::format("llvm.x86.{}", name), {}, std::move(words));
             }));
}

/// Null if the target has no instruction for these bytes.
Value add_bytes(const Builder& out, std::array<Value, 2> words, std::array<DType, 2> types, Value total) {
  const Module& module = out.module();
  if (total == nullptr) total = LLVMConstNull(LLVMTypeOf(words[0]));
  if (types[0] == types[1] && module.has_feature("dotprod")) {
    const char* name = types[0] == i8 ? "llvm.aarch64.neon.sdot" : "llvm.aarch64.neon.udot";
    return in_pieces(out, {total, words[0], words[1]}, least_lanes, [&](std::vector<Value> args) {
      return call(out, name, {module.type(i32, least_lanes), module.type(i8, 4 * least_lanes)}, std::move(args));
    });
  }
  const bool is_wide = module.has_feature("avx512vnni") && module.has_feature("avx512vl");
  if (types[0] == types[1] || !(is_wide || module.has_feature("avxvnni"))) return nullptr;
  if (types[0] == i8) std::swap(words[0], words[1]);
  return in_pieces(out, {total, words[0], words[1]}, is_wide ? 16 : 8, [&](std::vector<Value> args) {
    const std::string name = fmt::format("llvm.x86.avx512.vpdpbusd.{}", 32 * lanes_of(args[0]));
    return call(out, name, {}, std::move(args));
  });
}

/// One part of a word, widened to 32 bits.
Value part_of(const Builder& out, Value word, DType type, int index, int parts) {
  const int bits = 8 * byte_size(type) / parts;
  const auto shift = [&](Op op, Value value, int count) {
    Value places = out.constant(make_integer(i32, count));
    if (lanes_of(word) > 1) places = out.broadcast(places, lanes_of(word));
    return out.operation(op, i32, is_signed_integer(type) ? i32 : u32, std::array{value, places});
  };
  Value wide = out.operation(Op::cast, i32, type, std::array{word});
  return shift(Op::shr, shift(Op::shl, wide, 32 - bits * (index + 1)), 32 - bits);
}

}  // namespace

Value add_dot(const Builder& out, const Expr& dot, Value a, Value b, Value total) {
  const int parts = parts_of(dot);
  const std::array types = {part_type(dot->args[0]->type, parts), part_type(dot->args[1]->type, parts)};
  if (lanes_of(a) > 1 && parts == 2 && out.module().is_x86() && std::ranges::count(types, u16) == 0)
    return add_pairs_on_x86(out, widen_pair(out, a, types[0]), widen_pair(out, b, types[1]), total);
  if (Value sum = lanes_of(a) > 1 && parts == 4 ? add_bytes(out, {a, b}, types, total) : nullptr) return sum;
  for (int i = 0; i < parts; ++i) {
    Value first = part_of(out, a, dot->args[0]->type, i, parts);
    total = add(out, total, LLVMBuildMul(out.get(), first, part_of(out, b, dot->args[1]->type, i, parts), ""));
  }
  return total;
}

Value pack_parts(const Builder& out, const Expr& pack, std::span<const Value> parts) {
  const int bits = 8 * byte_size(pack->args[0]->type);
  Value word = nullptr;
  for (size_t i = 0; i < parts.size(); ++i) {
    Value places = out.constant(make_integer(pack->type, bits * static_cast<int64_t>(i)));
    if (pack->lanes > 1) places = out.broadcast(places, pack->lanes);
    Value wide = LLVMBuildZExt(out.get(), parts[i], LLVMTypeOf(places), "");
    word = i == 0 ? wide : LLVMBuildOr(out.get(), word, LLVMBuildShl(out.get(), wide, places, ""), "");
  }
  return word;
}

}  // namespace weft
