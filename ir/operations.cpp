#include <weft/ir/operations.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {
namespace {

struct Traits {
  std::string_view name;  ///< tuning logs hash it
  bool rounds = false;
  int ulps = 0;  ///< in float32 and float64
  bool within_one = false;
};

/// A switch with no default, so that an operation without a row does not compile.
Traits traits_of(Op op) {
  // clang-format off
  switch (op) {
    case Op::add: return {"+", true};
    case Op::sub: return {"-", true};
    case Op::mul: return {"*", true};
    case Op::div: return {"/", true};
    case Op::mod: return {"%"};
    case Op::min: return {"min"};
    case Op::max: return {"max"};
    case Op::neg: return {"-"};
    case Op::abs: return {"abs"};
    case Op::eq: return {"=="};
    case Op::ne: return {"!="};
    case Op::lt: return {"<"};
    case Op::le: return {"<="};
    case Op::bit_and: return {"&"};
    case Op::bit_or: return {"|"};
    case Op::bit_xor: return {"^"};
    case Op::bit_not: return {"~"};
    case Op::shl: return {"<<"};
    case Op::shr: return {">>"};
    case Op::select: return {"select"};
    case Op::cast: return {"cast", true};
    case Op::reinterpret: return {"reinterpret"};
    case Op::fma: return {"fma", true};
    case Op::mul_add: return {"mul_add", true};
    case Op::sqrt: return {"sqrt", true};
    case Op::floor: return {"floor"};
    case Op::ceil: return {"ceil"};
    case Op::round: return {"round"};
    case Op::trunc: return {"trunc"};
    case Op::exp: return {"exp", true, 2};
    case Op::log: return {"log", true, 2};
    case Op::tanh: return {"tanh", true, 4, true};
    case Op::erf: return {"erf", true, 4, true};
    case Op::sigmoid: return {"sigmoid", true, 4, true};
    case Op::pow: return {"pow", true, 4};
    case Op::sin: return {"sin", true, 4, true};
    case Op::cos: return {"cos", true, 4, true};
    case Op::pack: return {"pack"};
    case Op::dot: return {"dot"};
  }
  // clang-format on
  fail<InternalError>("there is no operation {}", static_cast<int>(op));
}

}  // namespace

std::string_view name_of(Op op) { return traits_of(op).name; }

bool stays_within_one(Op op) { return traits_of(op).within_one; }

bool rounds(Op op) { return traits_of(op).rounds; }

bool rounds(const Combiner& combiner) {
  const auto has_rounding = [](const Expr& expr) {
    return std::ranges::any_of(collect<Operation>(expr), [](const Expr& node) {
      return is_float(node->type) && rounds(as<Operation>(node)->op);
    });
  };
  return std::ranges::any_of(combiner.combined, has_rounding);
}

int ulp_bound(Op op, DType type) {
  const int ulps = traits_of(op).ulps;
  return ulps > 0 && byte_size(type) == 2 ? 1 : ulps;  // 16-bit floats are computed in float32, and rounded
}

}  // namespace weft
