#include <weft/ir/reduction.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>

#include <fuzz/random_window.h>
#include <support/values.h>

#include <algorithm>

namespace weft::fuzz {
namespace {

/// An axis of a tensor, and what indexes it.
struct Indexed {
  Expr index;
  Expr extent;
};

class WindowMaker {
 public:
  WindowMaker(const Numbers& numbers, Choices& setup)
      : choices_(numbers),
        kind_(setup.among({Kind::convolution, Kind::convolution, Kind::convolution, Kind::transposed, Kind::transposed,
                           Kind::pooling, Kind::overlap_add})),
        type_(setup.among({f32, f32, f32, f32, f64, f16, kind_ == Kind::convolution ? f32 : i32})),
        is_symbolic_(setup.chance(20)),
        is_staged_(kind_ != Kind::overlap_add && setup.chance(35)),
        is_quantized_((kind_ == Kind::convolution || kind_ == Kind::transposed) && setup.chance(35)) {
    if (is_quantized_) type_ = setup.among({i32, i32, i32, u32});
  }

  Program make() {
    int64_t rank = kind_ == Kind::pooling ? choices_.among({2, 2, 3}) : choices_.among({2, 2, 2, 1, 1, 3});
    add_channels();
    if (is_quantized_ && !filter_.empty() && choices_.chance(50)) {
      rank = 0;  // a product of matrices
      const Axis row = result(size(choices_.among({1, 3, 8, 17})));
      signal_.push_back({row, row.extent()});
    }
    for (int64_t i = 0; i < rank; ++i) add_window(rank);
    if (choices_.chance(40)) choices_.shuffle(results_);
    const Expr signal = read_signal();
    const Expr filter = kind_ == Kind::convolution || kind_ == Kind::transposed ? read_filter() : Expr();
    const int64_t reducer = kind_ == Kind::pooling ? choices_.below(4) : 0;
    const bool swaps = choices_.chance(30), scales = filter.defined() && !is_quantized_ && choices_.chance(15);
    const Expr product = !filter.defined() ? signal : swaps ? filter * signal : signal * filter;
    program_.outputs = compute_tuple("y", extents_of(results_), [&](const std::vector<Expr>& at) -> std::vector<Expr> {
      ExprMap<Expr> own;
      for (size_t i = 0; i < at.size(); ++i) own[results_[i]] = at[i];
      const Expr term = substitute(scales ? product / 4 : product, own), where = substitute(all_of(inside_), own);
      if (reducer == 0) return {sum(term, terms_, where)};
      if (reducer < 3) return {(reducer == 1 ? maximum : minimum)(term, terms_, where)};
      const Extremum best = argmax(term, terms_, where, substitute(signal_.back().index + 16, own));
      return {best.value, best.index};
    });
    if (const Tensor y = program_.outputs[0]; choices_.chance(40))
      program_.outputs = {compute("z", y.shape(), [&](const std::vector<Expr>& at) { return max(y(at) + 1, 0); })};
    return program_;
  }

 private:
  enum class Kind : uint8_t { convolution, transposed, pooling, overlap_add };

  Axis result(const Expr& extent) { return results_.emplace_back(reduce_axis("i", extent)); }
  Axis term(const Expr& extent) {
    return terms_.emplace_back(reduce_axis("r" + std::to_string(terms_.size()), extent));
  }

  Expr size(int64_t value) {
    if (!is_symbolic_ || choices_.chance(30)) return value;
    const std::string name = "n" + std::to_string(sizes_.size());
    const Expr variable = size_var(name);
    sizes_[variable] = make_integer(i64, program_.sizes[name] = value);
    return variable;
  }

  void add_channels() {
    if (choices_.chance(50)) {
      const Axis batch = result(size(choices_.between(1, 2)));
      signal_.push_back({batch, batch.extent()});
    }
    if (choices_.chance(15)) return;
    const int64_t groups = choices_.among({1, 1, 1, 2, 3}),
                  inputs = choices_.among({3, 1, 2, 8, 9, is_quantized_ ? 36 : 4});
    const int64_t outputs = choices_.among({2, 1, 5, 8, 11});
    const Axis k = result(groups * outputs);
    if (kind_ == Kind::pooling || kind_ == Kind::overlap_add) return signal_.push_back({k, k.extent()});
    const Axis c = term(is_quantized_ && groups == 1 ? size(inputs) : inputs);
    signal_.push_back(groups == 1 ? Indexed{c, c.extent()} : Indexed{k / outputs * inputs + c, groups * inputs});
    filter_ = {{k, k.extent()}, {c, c.extent()}};
  }

  void add_window(int64_t rank) {
    const int64_t taps = choices_.among({3, 2, 3, 4, rank < 3 ? 5 : 2, rank < 3 ? 7 : 1, rank < 2 ? 12 : 1});
    const bool spreads = kind_ == Kind::transposed || kind_ == Kind::overlap_add;
    const int64_t stride = choices_.among({1, 1, spreads ? 2 : 1, 2, 3, 4}), dilation = choices_.among({1, 1, 1, 2, 3});
    const int64_t span = (taps - 1) * dilation + 1, before = choices_.below(std::min<int64_t>(span, 5));
    const int64_t length = choices_.between(1, rank == 1 ? 30 : rank == 2 ? 10 : 4);
    const Axis tap = term(taps);
    const Expr reach = (choices_.chance(spreads ? 75 : 25) ? taps - 1 - tap : Expr(tap)) * dilation;
    (kind_ == Kind::overlap_add ? signal_ : filter_).push_back({tap, taps});
    if (spreads) {
      const Expr extent = size(length), start = result(extent * stride + choices_.below(3)) + reach;
      const Expr position = start - before;
      inside_.push_back(choices_.chance(80) ? position % stride == 0 : position / stride * stride == position);
      inside_.push_back(in_range(position / stride, extent));
      signal_.push_back({position / stride, extent});
      positions_.push_back({start, results_.back().extent() + span - 1});
      return;
    }
    const Expr count = size(length), position = result(count) * stride + reach;
    const Expr needed = (count - 1) * stride + span;
    positions_.push_back({position, needed});
    if (choices_.chance(25) && !is_symbolic_) return signal_.push_back({position, needed + choices_.below(3)});
    const Expr extent = is_symbolic_ ? count : max(needed - before - choices_.below(3), 1);
    const bool clamps = choices_.chance(20);
    if (!clamps) inside_.push_back(position >= before && position - before < extent);
    signal_.push_back({clamps ? clamp(position - before, 0, extent - 1) : position - before, extent});
  }

  Expr read_new(const Tensor& input, const std::vector<Expr>& indices) {
    Shape shape;
    for (const Expr& extent : input.shape()) shape.push_back(simplify(extent, {}, sizes_));
    const Tensor sized = placeholder("sized", input.type(), shape);
    program_.inputs.push_back(input);
    const uint64_t seed = program_.inputs.size();
    program_.buffers.push_back(choices_.chance(50) ? random_buffer(sized, seed) : testing::small_integers(sized, seed));
    if (is_integer(input.type()) && byte_size(input.type()) < 4)
      program_.buffers.back() = testing::extremes(sized, seed);
    return input.type() == f16 ? cast(f32, input(indices)) : input(indices);
  }

  Expr read_in_any_order(Tensor (*input)(std::string, DType, const Shape&), const char* name, DType type,
                         std::vector<Indexed> axes) {
    if (choices_.chance(50)) choices_.shuffle(axes);
    if (axes.size() > 1 && !is_symbolic_ && choices_.chance(10)) {
      const Indexed inner = axes.back();
      axes.pop_back();
      axes.back() = {axes.back().index * inner.extent + inner.index, axes.back().extent * inner.extent};
    }
    Shape shape;
    std::vector<Expr> indices;
    for (const Indexed& axis : axes) {
      shape.push_back(axis.extent);
      indices.push_back(axis.index);
    }
    return read_new(input(name, type, shape), indices);
  }

  /// A narrow integer, less a zero point or not.
  Expr read_quantized(Tensor (*input)(std::string, DType, const Shape&), const std::string& name,
                      const std::vector<Indexed>& axes) {
    const DType narrow = choices_.among({u8, i8, u8, i8, i16, u16});
    Expr value = cast(type_, read_in_any_order(input, name.c_str(), narrow, axes));
    if (choices_.chance(40)) return value;
    if (choices_.chance(30)) return value - choices_.among({128, 3, 300});
    // One for the tensor, or one for each place along its first axis.
    const std::vector<Indexed> own(axes.begin(), axes.begin() + (choices_.chance(40) ? 1 : 0));
    const bool is_bare = own.empty() || as<Variable>(own[0].index) != nullptr;
    return is_bare ? value - cast(type_, read_in_any_order(input, (name + "0").c_str(), narrow, own)) : value;
  }

  /// Two weights to a byte, along one of the filter's axes.
  Expr read_nibbles() {
    std::vector<Indexed> axes = filter_;
    Indexed& halved = axes[choices_.below(std::ssize(axes))];
    const Expr is_high = halved.index % 2;
    halved = {halved.index / 2, (halved.extent + 1) / 2};
    const Expr pair = read_in_any_order(choices_.chance(70) ? parameter : placeholder, "w", u8, axes);
    const Expr bits =
        choices_.chance(50) ? (pair >> cast(u8, is_high * 4)) & 15 : select(is_high == 0, pair & 15, pair >> 4);
    return cast(type_ == f16 ? f32 : type_, bits) - 8;
  }

  /// Its guards go into a stage before the reduction, into the term, or stay for `where`.
  Expr read_signal() {
    Expr value =
        is_quantized_ ? read_quantized(placeholder, "x", signal_) : read_in_any_order(placeholder, "x", type_, signal_);
    if (choices_.chance(20)) value = choices_.chance(50) ? max(value, 0) : value - 2;
    if (is_staged_ || choices_.chance(40)) value = select(all_of(std::exchange(inside_, {})), value, 0);
    return is_staged_ ? staged(value) : value;
  }

  /// The value as a read of a stage that has an axis for each window's position.
  Expr staged(const Expr& value) {
    std::vector<Indexed> axes = positions_;
    std::vector<Axis> others = results_;
    others.insert(others.end(), terms_.begin(), terms_.end());
    for (const Axis& axis : others) {
      const auto has_it = [&](const Indexed& window) { return depends_on(window.index, axis); };
      if (depends_on(value, axis) && std::ranges::none_of(positions_, has_it)) axes.push_back({axis, axis.extent()});
    }
    if (choices_.chance(50)) std::ranges::rotate(axes, axes.begin() + std::ssize(positions_));
    Shape shape;
    std::vector<Expr> indices;
    for (const Indexed& axis : axes) {
      shape.push_back(axis.extent);
      indices.push_back(axis.index);
    }
    return compute("padded", shape, [&](const std::vector<Expr>& at) {
      ExprMap<Expr> own;
      for (size_t i = 0; i < at.size(); ++i) own[indices[i]] = at[i];
      return replace_outermost(value, own);
    })(indices);
  }

  static Expr replace_outermost(const Expr& expr, const ExprMap<Expr>& replacements) {
    if (replacements.contains(expr)) return replacements.at(expr);
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) args.push_back(replace_outermost(arg, replacements));
    return with_args(expr, std::move(args));
  }

  Expr read_filter() {
    if (!is_symbolic_ && choices_.chance(12)) return read_nibbles();
    const auto input = choices_.chance(60) ? parameter : placeholder;
    const Expr value =
        is_quantized_ ? read_quantized(input, "w", filter_) : read_in_any_order(input, "w", type_, filter_);
    if (choices_.chance(10)) return select(filter_.back().index != 1, value, 0);
    return choices_.chance(10) ? value * (cast(value.type(), filter_[0].index) + 1) : value;
  }

  Choices choices_;
  Kind kind_;
  DType type_;
  bool is_symbolic_;
  bool is_staged_;
  bool is_quantized_;
  Program program_;
  ExprMap<Expr> sizes_;
  std::vector<Axis> results_, terms_;
  std::vector<Indexed> signal_, filter_;
  std::vector<Indexed> positions_;  ///< of the windows, from 0
  std::vector<Expr> inside_;
};

}  // namespace

Program random_window(const Recipe& recipe, Choices& setup) {
  const Numbers numbers = recipe.stages.empty() ? Numbers() : recipe.stages[0];
  return WindowMaker(numbers, setup).make();
}

}  // namespace weft::fuzz
