#include <weft/interop/onnx/elementary.h>
#include <weft/interop/onnx/node.h>
#include <weft/ir/node.h>
#include <weft/ir/reduction.h>
#include <weft/ir/scan.h>
#include <weft/ops/operands.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <sstream>

namespace weft::importer {
namespace {

/// Running results along `axis`, of terms that `combine` joins and `identity` leaves alone.
Outputs accumulated(const Node& n, int64_t given_axis, Expr (*combine)(const Expr&, const Expr&),
                    const Expr& identity) {
  const Tensor& x = n.input(0);
  check_numeric("x", x);
  const size_t axis = axis_in(given_axis, x.rank());
  const bool backwards = n.flag("reverse"), is_narrow = sum_type(x.type()) != x.type();
  const auto step = [&](const Tensor& total, const Indices& at) {
    Indices before = at;
    before[axis] = at[axis] + (backwards ? 1 : -1);
    const Expr exists = in_range(before[axis], x.shape()[axis]);
    if (n.flag("exclusive")) return select(exists, combine(total(before), widen(x(before))), identity);
    return select(exists, combine(total(before), widen(x(at))), widen(x(at)));
  };
  const Tensor total = scan(n.name + (is_narrow ? ".wide" : ""), sum_type(x.type()), x.shape(), static_cast<int>(axis),
                            step, {.backwards = backwards});
  return is_narrow ? elementwise(n.name, {total}, [&](const std::vector<Expr>& e) { return cast(x.type(), e[0]); })
                   : total;
}

/// log(exp(a) + exp(b))
Expr log_add_exp(const Expr& a, const Expr& b) { return max(a, b) + log1p(exp(select(a == b, 0, -abs(a - b)))); }

using Activation = std::function<Expr(const Expr&)>;

/// Those of every direction. Each takes the next alpha and beta only if it has a use for them.
std::vector<Activation> activations_of(const Node& n, const std::string& usual, size_t directions) {
  std::vector<Activation> all;
  std::vector<double> alphas = n.reals("activation_alpha"), betas = n.reals("activation_beta");
  std::istringstream names(n.text("activations", directions == 1 ? usual : usual + "," + usual));
  for (std::string name; std::getline(names, name, ',');) {
    const auto next = [&](std::vector<double>& values, std::optional<double> fallback = {}) {
      if (values.empty() && !fallback) fail<DefinitionError>("activation {} needs an alpha and a beta", name);
      if (values.empty()) return *fallback;
      const double value = values[0];
      values.erase(values.begin());
      return value;
    };
    if (name == "Sigmoid" || name == "Tanh") {
      all.emplace_back([is_tanh = name == "Tanh"](const Expr& x) { return is_tanh ? tanh(x) : sigmoid(x); });
    } else if (name == "Relu") {
      all.emplace_back([](const Expr& x) { return max(x, 0); });
    } else if (name == "Softsign") {
      all.emplace_back([](const Expr& x) { return x / (1 + abs(x)); });
    } else if (name == "Softplus") {
      all.emplace_back([](const Expr& x) { return max(x, 0) + log(1 + exp(-abs(x))); });
    } else if (name == "LeakyRelu") {
      all.emplace_back([a = next(alphas, 0.01)](const Expr& x) { return select(x < 0, x * a, x); });
    } else if (name == "ThresholdedRelu") {
      all.emplace_back([a = next(alphas, 1)](const Expr& x) { return select(x > a, x, 0); });
    } else if (name == "Elu") {
      all.emplace_back([a = next(alphas, 1)](const Expr& x) { return select(x < 0, (exp(x) - 1) * a, x); });
    } else if (name == "HardSigmoid") {
      all.emplace_back([a = next(alphas, 0.2), b = next(betas, 0.5)](const Expr& x) { return clamp(x * a + b, 0, 1); });
    } else if (name == "Affine") {
      all.emplace_back([a = next(alphas), b = next(betas)](const Expr& x) { return x * a + b; });
    } else if (name == "ScaledTanh") {
      all.emplace_back([a = next(alphas), b = next(betas)](const Expr& x) { return tanh(x * b) * a; });
    } else {
      fail<DefinitionError>("there is no activation named '{}'", name);
    }
  }
  const size_t needed = directions * (std::ranges::count(usual, ',') + 1);
  // RNN's own default has two, whatever the direction.
  if (all.size() != needed && !(needed == 1 && all.size() == 2))
    fail<DefinitionError>("it needs {} activations, but has {}", needed, all.size());
  return all;
}

enum class Cell : uint8_t { simple, gru, lstm };
enum class Direction : uint8_t { forward, reverse, bidirectional };

/// An RNN, GRU or LSTM. Each direction is a scan over [time, batch, hidden], after one product for all its inputs.
class Recurrence {
 public:
  Recurrence(Node& n, Cell cell)
      : n_(&n),
        cell_(cell),
        gates_(cell == Cell::simple ? 1
               : cell == Cell::gru  ? 3
                                    : 4),
        direction_(n.choice<Direction>("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == Direction::bidirectional ? 2 : 1),
        batch_first_(n.flag("layout")),
        activations_(activations_of(n,
                                    cell == Cell::simple ? "Tanh"
                                    : cell == Cell::gru  ? "Sigmoid,Tanh"
                                                         : "Sigmoid,Tanh,Tanh",
                                    directions_)) {
    check_operands();
  }

  Outputs convert() const {
    std::vector<std::vector<Tensor>> states;
    for (int64_t d = 0; d < directions_; ++d) states.push_back(run(d));
    const DType type = n_->input(x).type();
    const auto of_direction = [&](const Expr& d, const std::function<Expr(int64_t)>& value) {
      return cast(type, directions_ == 1 ? value(0) : select(d == 0, value(0), value(1)));
    };
    const Shape all =
        batch_first_ ? Shape{batch_, steps_, directions_, hidden_} : Shape{steps_, directions_, batch_, hidden_};
    std::vector<Tensor> outputs = {compute(n_->name, all, [&](const Indices& at) {
      const Expr &t = at[batch_first_ ? 1 : 0], &b = at[batch_first_ ? 0 : 2];
      return of_direction(at[batch_first_ ? 2 : 1],
                          [&](int64_t d) { return within_length(t, b, states[d][0](t, b, at[3]), 0); });
    })};
    for (size_t part = 0; part < states[0].size(); ++part) {
      outputs.push_back(compute(n_->name + (part == 0 ? ".h" : ".c"), state_shape(), [&](const Indices& at) {
        const Expr& b = at[batch_first_ ? 0 : 1];
        return of_direction(at[batch_first_ ? 1 : 0], [&](int64_t d) {
          if (steps_.as_integer() == 0) return initial(d, part, b, at[2]);
          const Expr last =
              within_length(0, b, states[d][part](is_backwards(d) ? 0 : canonical(steps_ - 1), b, at[2]), 0);
          return steps_->range.low > 0 ? last : select(steps_ > 0, last, initial(d, part, b, at[2]));
        });
      }));
    }
    n_->flops = 2 * volume({directions_ * gates_ * hidden_, steps_, batch_, inputs_ + hidden_});
    return outputs;
  }

 private:
  enum Operand : uint8_t { x, w, r, bias, lengths, initial_h, initial_c, peepholes };

  Shape state_shape() const {
    return batch_first_ ? Shape{batch_, directions_, hidden_} : Shape{directions_, batch_, hidden_};
  }
  bool is_backwards(int64_t d) const { return direction_ == Direction::reverse || d == 1; }

  void check_operands() {
    check_float("X", n_->input(x));
    check_rank("X", n_->input(x), 3);
    check_rank("R", n_->input(r), 3);
    const Shape& extents = n_->input(x).shape();
    steps_ = extents[batch_first_ ? 1 : 0];
    batch_ = extents[batch_first_ ? 0 : 1];
    inputs_ = constant_extent("the last axis of X", extents[2]);
    hidden_ = n_->integer("hidden_size", n_->input(r).extents()[2]);
    check_range("hidden_size", {hidden_}, 1);
    const auto check = [&](Operand operand, std::string_view role, const Shape& shape) {
      if (operand > r && !n_->given(operand)) return;
      const Tensor& tensor = n_->input(operand);
      check_type(role, tensor, operand == lengths ? i32 : n_->input(x).type());
      if (!std::ranges::equal(tensor.shape(), shape, same_extent))
        fail<DefinitionError>("{} must have the shape {}, but has {}", role, describe(shape), describe(tensor.shape()));
    };
    check(w, "W", {directions_, gates_ * hidden_, inputs_});
    check(r, "R", {directions_, gates_ * hidden_, hidden_});
    check(bias, "B", {directions_, 2 * gates_ * hidden_});
    check(lengths, "sequence_lens", {batch_});
    check(initial_h, "initial_h", state_shape());
    check(initial_c, "initial_c", state_shape());
    check(peepholes, "P", {directions_, 3 * hidden_});
  }

  DType type() const { return sum_type(n_->input(x).type()); }

  /// `value` plus an element of an operand that may be left out.
  Expr plus(const Expr& value, Operand operand, const Indices& at, const Expr& factor = 1) const {
    return n_->given(operand) ? value + widen(n_->input(operand)(at)) * factor : value;
  }

  Expr initial(int64_t d, size_t part, const Expr& b, const Expr& j) const {
    const Operand operand = part == 0 ? initial_h : initial_c;
    return n_->given(operand) ? widen(n_->input(operand)(batch_first_ ? Indices{b, d, j} : Indices{d, b, j}))
                              : cast(type(), 0);
  }

  Expr within_length(const Expr& t, const Expr& b, const Expr& value, const Expr& beyond) const {
    return n_->given(lengths) ? select(t < cast(i64, n_->input(lengths)(b)), value, beyond) : value;
  }

  /// A step of `gates` gates from `first` on: the product of a state with R, and R's bias.
  Tensor times_r(const std::string& name, int64_t d, const Tensor& state, int64_t first, int64_t gates) const {
    return compute(name, {steps_, batch_, gates * hidden_}, [&](const Expr& t, const Expr& b, const Expr& g) {
      const Axis k = reduce_axis("k", hidden_);
      const Expr row = tidy(g + first * hidden_);
      return plus(sum(state(t, b, k) * widen(n_->input(r)(d, row, k)), {k}), bias, {d, row + gates_ * hidden_});
    });
  }

  /// The hidden state, and an LSTM's cell.
  std::vector<Tensor> run(int64_t d) const {
    const std::string name = n_->name + (is_backwards(d) ? ".reverse" : ".forward");
    const Tensor given =
        compute(name + ".inputs", {steps_, batch_, gates_ * hidden_}, [&](const Expr& t, const Expr& b, const Expr& g) {
          const Axis k = reduce_axis("k", inputs_);
          const Expr input = batch_first_ ? n_->input(x)(b, t, k) : n_->input(x)(t, b, k);
          return plus(sum(widen(input) * widen(n_->input(w)(d, g, k)), {k}), bias, {d, g});
        });
    const auto step = [&](const std::vector<Tensor>& own, const Expr& t, const Expr& b, const Expr& j) {
      std::vector<Tensor> before;
      for (size_t part = 0; part < own.size(); ++part) {
        before.push_back(compute(
            name + (part == 0 ? ".h" : ".c"), own[0].shape(), [&](const Expr& s, const Expr& row, const Expr& i) {
              const Expr earlier = s + (is_backwards(d) ? 1 : -1);
              return select(in_range(earlier, steps_), own[part](earlier, row, i), initial(d, part, row, i));
            }));
      }
      std::vector<Expr> next = advance(name, d, given, before, {t, b, j});
      for (size_t part = 0; part < next.size(); ++part)
        next[part] = within_length(t, b, next[part], before[part](t, b, j));
      return next;
    };
    return scan_tuple(name, std::vector(cell_ == Cell::lstm ? 2 : 1, type()), {steps_, batch_, hidden_}, 0, step,
                      {.backwards = is_backwards(d)});
  }

  /// The gates lie in the order z, r, h in a GRU and i, o, f, c in an LSTM. Its peepholes have the order i, o, f.
  std::vector<Expr> advance(const std::string& name, int64_t d, const Tensor& given, const std::vector<Tensor>& before,
                            const Indices& at) const {
    const auto activation = std::span(activations_).subspan(d * (activations_.size() / directions_));
    const auto gate = [&](size_t function, const Expr& value) {
      const double clip = n_->real("clip", 0);
      return activation[function](n_->has("clip") ? clamp(value, -clip, clip) : value);
    };
    const auto of_gate = [&](const Indices& place, int64_t number) {
      return Indices{place[0], place[1], tidy(place[2] + number * hidden_)};
    };
    const bool resets_first = cell_ == Cell::gru && !n_->flag("linear_before_reset");
    const Tensor carried = times_r(name + ".carried", d, before[0], 0, resets_first ? 2 : gates_);
    const auto input = [&](int64_t number, const Indices& place) {
      return given(of_gate(place, number)) + carried(of_gate(place, number));
    };
    if (cell_ == Cell::simple) return {gate(0, input(0, at))};
    if (cell_ == Cell::gru) {
      const auto reset = [&](const Indices& place) { return gate(0, input(1, place)) * before[0](place); };
      const Expr kept = resets_first
                            ? times_r(name + ".kept", d, compute(name + ".reset", before[0].shape(), reset), 2, 1)(at)
                            : gate(0, input(1, at)) * carried(of_gate(at, 2));
      const Expr update = gate(0, input(0, at));
      return {(1 - update) * gate(1, given(of_gate(at, 2)) + kept) + update * before[0](at)};
    }
    const auto peeping = [&](int64_t number, const Expr& cell) {
      return gate(0, plus(input(number, at), peepholes, {d, at[2] + number * hidden_}, cell));
    };
    const Expr old = before[1](at), admitted = peeping(0, old);
    const Expr cell =
        (n_->flag("input_forget") ? 1 - admitted : peeping(2, old)) * old + admitted * gate(1, input(3, at));
    return {peeping(1, cell) * activation[2](cell), cell};
  }

  Node* n_;
  Cell cell_;
  int64_t gates_;
  Direction direction_;
  int64_t directions_;
  bool batch_first_;
  std::vector<Activation> activations_;
  Expr steps_, batch_;
  int64_t inputs_ = 0, hidden_ = 0;
};

template <Cell Kind>
Outputs convert_recurrence(Node& n) {
  return Recurrence(n, Kind).convert();
}

}  // namespace

std::vector<Converter> scan_converters() {
  const auto with = [](std::vector<std::string_view> own) {
    own.insert(own.end(), {"activation_alpha", "activation_beta", "activations", "clip",
                           "direction=forward|reverse|bidirectional", "hidden_size", "layout", "output_sequence"});
    return own;
  };
  return {
      {"CumProd",
       2,
       {"exclusive", "reverse"},
       [](Node& n) { return accumulated(n, n.known_integer(1), operator*, 1); }},
      {"CumSum", 2, {"exclusive", "reverse"}, [](Node& n) { return accumulated(n, n.known_integer(1), operator+, 0); }},
      {"GRU", 6, with({"linear_before_reset"}), convert_recurrence<Cell::gru>},
      {"LSTM", 8, with({"input_forget"}), convert_recurrence<Cell::lstm>},
      {"LogCumSumExp", 1, {"axis"}, [](Node& n) { return accumulated(n, n.integer("axis", 0), log_add_exp, 0); }},
      {"RNN", 6, with({}), convert_recurrence<Cell::simple>},
  };
}

}  // namespace weft::importer
