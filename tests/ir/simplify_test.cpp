#include <weft/ir/scalar.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/rounding.h>

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

namespace weft::testing {
namespace {

using scalar::Value;
using Point = std::map<const Node*, Value>;

/// With the interpreter's arithmetic, which shares nothing with the simplifier's.
Value evaluate(const Expr& expr, const Point& point) {
  if (const auto* integer = as<Integer>(expr)) return {.bits = integer->value};
  if (const auto* real = as<Real>(expr)) return Value::of(real->value);
  if (as<Variable>(expr) != nullptr) return point.at(expr.operator->());
  if (const auto* affine = as<Affine>(expr)) {
    uint64_t total = affine->constant;
    for (size_t i = 0; i < expr->args.size(); ++i) {
      total += static_cast<uint64_t>(affine->coefficients[i]) * evaluate(expr->args[i], point).bits;
    }
    return {.bits = static_cast<int64_t>(total)};
  }
  std::array<Value, 3> args;
  for (size_t i = 0; i < expr->args.size(); ++i) args.at(i) = evaluate(expr->args[i], point);
  const Op op = as<Operation>(expr)->op;
  if (op == Op::select) return args[args[0].bits != 0 ? 1 : 2];
  return scalar::apply({op, expr.type(), expr->args[0].type()}, args[0], args[1], args[2]);
}

/// Bit for bit, except that all NaNs are one.
bool same(DType type, const Value& a, const Value& b) {
  return a.bits == b.bits || (is_float(type) && std::isnan(a.real()) && std::isnan(b.real()));
}

class Simplify : public ::testing::Test {
 protected:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  int64_t awkward_integer() {
    return among<int64_t>({0, 1, -1, 2, 7, -8, 127, 128, 255, 1 << 15, INT32_MAX, INT32_MIN, int64_t{1} << 59,
                           int64_t{1} << 62, (int64_t{1} << 53) + 1, INT64_MAX, INT64_MIN, INT64_MIN + 1});
  }

  Expr awkward_constant(DType type) {
    if (!is_float(type)) return make_integer(type, awkward_integer());
    return make_real(type, among<double>({0.0, -0.0, 1, -1, 0.1, 2.5, -128.5, 256, 65519, 0x1p31, 0x1p63, 0x1p64, 1e-40,
                                          INFINITY, -INFINITY, NAN}));
  }

  Point random_point() {
    Point point;
    const auto within = [&](int64_t extent) { return among<int64_t>({0, extent - 1, below(extent), below(extent)}); };
    const int64_t size = among<int64_t>({3, 4, 10, 17, int64_t{1} << 40});
    point[n.operator->()].bits = size;
    for (const Axis& axis : {a, b, c, huge, s, window}) {
      point[axis.operator->()].bits = within(evaluate(axis.extent(), point).bits);
    }
    point[x.operator->()].bits = below(2) == 0 ? awkward_integer() : below(40) - 20;
    return point;
  }

  Expr index(int depth) {
    if (depth == 0) return among<Expr>({a, b, c, a, b, c, s, n, window, huge, x, cast(i64, below(20) - 8)});
    const Expr e = index(depth - 1);
    const int64_t k = below(30) == 0 ? awkward_integer() : among({2, 3, 4, 4, 6, 7, 8, 12, 16, 1, -1, -3, 0});
    const int64_t m = among({2, 3, 4});
    // clang-format off
    switch (below(16)) {
      case 0: case 1: return e * k + index(below(depth));
      case 2: return e - index(below(depth));
      case 3: return e + k;
      case 4: case 5: return e / k;
      case 6: case 7: return e % k;
      case 8: return e / k * k * m + e % k * m + index(0);
      case 9: return e / k % m * k + e % k;
      case 10: return among({min(e, index(depth - 1)), max(e, k), abs(e), -e, e & k});
      case 11: return e * index(below(depth));
      case 12: return below(2) == 0 ? e / index(0) : e % index(0);
      case 13: return cast(i64, cast(among({i8, u8, i32, u64, boolean}), e));
      default: return select(condition(depth - 1), e, index(below(depth)));
    }
    // clang-format on
  }

  Expr condition(int depth) {
    const Expr e = index(depth);
    const Expr f = below(2) == 0 ? index(below(depth + 1)) : cast(i64, below(12));
    const Expr test = among({e<f, e <= f, e> f, e >= f, e == f, e != f});
    return below(4) != 0 ? test : among({!test, test && condition(0), test || condition(0)});
  }

  /// Wherever `assumed` holds, `expr` must keep its value and lie within its bounds.
  void check(const Expr& expr, const Expr& assumed = true, int points = 20) {
    const Facts facts = Facts().assuming(simplify(assumed));
    const Expr simple = simplify(expr, facts);
    const Interval bounds = facts.bounds(simple);
    for (; points > 0; --points) {
      const Point point = random_point();
      if (evaluate(assumed, point).bits == 0) continue;
      const int64_t value = evaluate(expr, point).bits;
      ASSERT_EQ(evaluate(simple, point).bits, value) << expr << "\nbecame " << simple << "\ngiven " << assumed;
      ASSERT_TRUE(bounds.contains(Interval::point(value))) << simple << " is " << value << "\ngiven " << assumed;
      ASSERT_TRUE(expr->range.contains(Interval::point(value))) << expr << " is " << value;
    }
  }

  const Axis a = reduce_axis("a", 4), b = reduce_axis("b", 7), c = reduce_axis("c", 50);
  const Axis huge = reduce_axis("huge", int64_t{1} << 45);
  const Expr n = size_var("n");
  const Axis s = reduce_axis("s", n), window = reduce_axis("window", (n - 3) / 2 + 1);
  const Expr x = make_variable("x", Variable::Role::operand, i64);

 private:
  // Fixed, unless --gtest_shuffle asks for others.
  std::mt19937_64 random_{::testing::UnitTest::GetInstance()->random_seed() * (GTEST_FLAG_GET(shuffle) ? 1U : 0U)};
};

TEST_F(Simplify, EachIndexRuleFiresAndKeepsTheValue) {
  const std::vector<std::pair<Expr, Expr>> rules = {
      {a + b - a, b},
      {(a + 1) * (n + 2) - a * n, 2 * a + n + 2},
      {(7 * a + b) / 7, a},
      {(7 * a + b) % 7, b},
      {(8 * c + b) / 16, c / 2},
      {(8 * c + b) % 16, c % 2 * 8 + b},
      {c / 2 / 3, c / 6},
      {(c / 2 + 1) / 3, (c + 2) / 6},
      {c % 12 / 4, c / 4 % 3},
      {(c % 12 + a) % 4, (c + a) % 4},
      {c / 7 * 7 + c % 7, c},
      {c / 4 % 3 * 4 + c % 4, c % 12},
      {(c % 5 * 8 + b) / 5 * 5 + (c % 5 * 8 + b) % 5, c % 5 * 8 + b},
      {(c % 6 * 8 + b) / 3 % 5 * 3 + (c % 6 * 8 + b) % 3, (c % 6 * 8 + b) % 15},
      {(10 * a - 5) / 10, a - 1},
      {x / 1 + x % 1, x},
      {abs(a), a},
      {min(a, b + 3), a},
      {max(s, n - 1), n - 1},
      {a / 4, 0},
      {2 * a + 2 * b >= 3, a + b >= 2},
      {c / 4 < 3, c < 12},
      {!(a < b), b <= a},
      {2 * a == 2 * b + 1, false},
      {3 * a == 3 * b, a == b},
      {2 * window + 2 < n, true},
      {x == x + 0, true},
      {cast(u8, x) <= 255, true},
      {a < 9 && b < 3, b < 3},
      {a < 9 || b < 3, true},
      {!!(cast(f32, x) < 1), cast(f32, x) < 1},
      {select(c < 7, c % 7, c), c},
      {select(c % 2 == 0, select(c % 2 == 0, a, b), b), select(c % 2 == 0, a, b)},
      {select(a + b < 3, min(a + b + c, c + 2), 0), select(a + b < 3, a + b + c, 0)},
  };
  for (const auto& [before, after] : rules) {
    EXPECT_TRUE(equal(simplify(before), simplify(after))) << before << " became " << simplify(before);
    check(before, true, 200);
  }
}

TEST_F(Simplify, RandomIndicesKeepTheirValuesAndBounds) {
  for (int trial = 0; trial < 3000 && !HasFailure(); ++trial) check(index(1 + trial % 4));
}

TEST_F(Simplify, RandomConditionsKeepTheirValues) {
  for (int trial = 0; trial < 1500 && !HasFailure(); ++trial) check(condition(trial % 4));
}

TEST_F(Simplify, AssumptionsAreUsedSoundly) {
  for (int trial = 0; trial < 2000 && !HasFailure(); ++trial) {
    const Expr part = index(trial % 3);
    const int64_t k = 1 + below(8);
    const Expr bound = among({part < k, part >= k, part == k, part != 0, part * 3 > index(0)});
    const Expr whole = part * among({1, 1, -1, 2, 8}) + index(below(2));
    check(among({whole / k, whole % k, whole < k, whole == 0, min(whole, k), abs(whole)}), bound && condition(0), 30);
  }
}

TEST_F(Simplify, AQuotientIsBoundedByAFactAboutItsDividend) {
  const Axis turn = reduce_axis("turn", 7), thread = reduce_axis("thread", 256);
  const Expr place = turn * 256 + thread;
  const Facts facts = Facts().assuming(simplify(place < 1570));
  EXPECT_EQ(facts.bounds(simplify(place / 4)).high, 1569 / 4);
  for (int trial = 0; trial < 500 && !HasFailure(); ++trial) {
    const int64_t k = 2 + below(4);
    const Expr dividend = index(0) * k + index(0) + below(5);
    check(dividend / k < below(9) - 2, among({dividend<below(20), dividend> below(20)}), 30);
  }
}

TEST_F(Simplify, AHighDigitIsBoundedByAFactAboutTheWhole) {
  const Expr high = b * 50 + c;
  EXPECT_EQ(Facts().assuming(simplify(high * 4 + a < 162)).bounds(simplify(high)).high, 161 / 4);
  for (int trial = 0; trial < 500 && !HasFailure(); ++trial) {
    const Expr part = index(0) * (1 + below(3)) + index(0), whole = part * (3 + below(4)) + a;
    check(part < below(12) - 2, among({whole<below(40), whole> below(40)}), 30);
  }
}

TEST_F(Simplify, FoldingAndIdentitiesAgreeWithTheInterpreterInEveryType) {
  const std::initializer_list<DType> types = {i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64};
  using Form = Expr (*)(const Expr&, const Expr&);
  for (int trial = 0; trial < 20'000; ++trial) {
    const DType type = among(types);
    const Expr variable = make_variable("v", Variable::Role::operand, type);
    const auto operand = [&] { return below(3) == 0 ? variable : awkward_constant(type); };
    const Expr p = operand();
    const Expr q = operand();
    Expr expr = among<Form>({operator+, operator-, operator*, operator/, min, max, operator==, operator!=, operator<,
                             operator<=})(p, q);
    if (trial % 4 == 0) expr = among({-p, abs(p), cast(among(types), p), cast(boolean, p)});
    if (trial % 4 == 1 && is_float(type)) expr = below(2) == 0 ? fma(p, q, operand()) : mul_add(p, q, operand());
    if (trial % 4 == 1 && !is_float(type)) expr = among({p % q, p & q, p | q, p ^ q, ~p, p << q, p >> q});
    const Expr value = awkward_constant(type);
    const Point point = {{variable.operator->(), evaluate(value, {})}};
    ASSERT_TRUE(same(expr.type(), evaluate(simplify(expr), point), evaluate(expr, point)))
        << expr << " became " << simplify(expr) << " at v = " << value << " in " << name_of(type);
  }
}

}  // namespace
}  // namespace weft::testing
