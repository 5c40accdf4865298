#include <weft/ir/definition.h>
#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>
#include <weft/ir/simplify.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/rounding.h>

#include <fuzz/random_constructs.h>
#include <fuzz/random_expr.h>
#include <fuzz/random_pipeline.h>
#include <fuzz/random_program.h>
#include <fuzz/random_window.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

namespace weft::fuzz {
namespace {

enum class Data : uint8_t { small_integers, fractions, extremes };

Buffer random_data(DType type, const std::vector<int64_t>& shape, Data data, uint64_t seed) {
  const Buffer buffer = random_buffer(type, shape, seed);
  std::mt19937_64 random(seed);
  if (data == Data::extremes && !is_float(type)) {
    for (char& byte : std::span(static_cast<char*>(buffer.data()), buffer.bytes())) {
      byte = static_cast<char>(std::array<uint64_t, 4>{0, 0xff, 0x80, random()}[random() % 4]);
    }
  } else if (data != Data::fractions && is_float(type)) {
    for (int64_t i = 0; i < buffer.size(); ++i) {
      const bool special = data == Data::extremes && random() % 32 == 0;
      buffer.set(i, special ? std::array{NAN, INFINITY, -INFINITY}[random() % 3] : std::round(buffer.get(i) * 4));
    }
  }
  return buffer;
}

/// The program so far.
struct Draft {
  Program program;
  std::vector<Tensor> tensors;  ///< that the next stage may read, the latest last
  Tensor last_source;
  ExprMap<Expr> sizes;
  Data data = Data::small_integers;
  Scale scale = Scale::small;
  int names = 0;

  std::string name(const char* prefix) { return prefix + std::to_string(names++); }
  int64_t value_of(const Expr& extent) const { return *simplify(extent, {}, sizes).as_integer(); }
  int64_t by_scale(int64_t small, int64_t large, int64_t huge) const {
    return std::array{small, large, huge}[static_cast<size_t>(scale)];
  }

  int64_t draw_extent(Choices& choices) const {
    if (scale == Scale::huge) return choices.among({64, 256, 3, 1000, 17, 128, 33, 512, 1024, 7, 100, 4099, 1, 56});
    if (scale == Scale::large) return choices.among({3, 8, 16, 7, 14, 17, 24, 32, 33, 48, 64, 1, 5, 67});
    return choices.chance(1) ? 0 : choices.among({5, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 13, 16, 17, 19, 23, 33, 37});
  }

  std::vector<int64_t> values_of(const Shape& shape) const {
    std::vector<int64_t> values(shape.size());
    std::ranges::transform(shape, values.begin(), [&](const Expr& extent) { return value_of(extent); });
    return values;
  }

  int64_t count(const Shape& shape) const {
    int64_t total = 1;
    for (const int64_t value : values_of(shape)) total *= std::max<int64_t>(value, 1);
    return total;
  }

  Expr new_size(int64_t value, size_t rank) {
    const std::string label = name("n");
    const int64_t most = std::array<int64_t, 4>{0, value, 0, 3 * value}[(value + rank) % 4];
    const int64_t least = value % 5 < 2 ? value / 2 : 0;
    const Expr size = size_var(label, {.least = least, .typical = value % 3 == 0 ? value / 2 : 0, .most = most});
    sizes[size] = make_integer(i64, program.sizes[label] = value);
    return size;
  }

  Tensor add_input(const Tensor& tensor, const std::function<Buffer()>& values) {
    program.inputs.push_back(tensor);
    if (scale != Scale::huge) program.buffers.push_back(values());
    return tensor;
  }
};

Shape extents_of(const std::vector<Axis>& axes) {
  Shape shape(axes.size());
  std::ranges::transform(axes, shape.begin(), &Axis::extent);
  return shape;
}

/// Makes one stage. Its axes arise from the way in which it reads its main source, so shapes always fit.
class StageMaker {
 public:
  StageMaker(Draft& draft, const Numbers& numbers) : draft_(draft), choices_(numbers) {}

  std::vector<Tensor> make() {
    const bool sibling = choices_.chance(15) && draft_.last_source.defined();
    source_ = sibling               ? draft_.last_source
              : choices_.chance(15) ? choices_.among(draft_.tensors)
                                    : draft_.tensors.back();
    draft_.last_source = source_;
    const int64_t kind = choices_.below(10);
    if (kind == 9 && source_.rank() > 0 && room() >= 4) return {padded()};
    reduces_ = kind >= 5;
    pointwise_ = kind == 0 || kind == 1;
    for (int axis = 0; axis < source_.rank(); ++axis) add_index(axis);
    if (!pointwise_ && choices_.chance(reduces_ || axes_.empty() ? 50 : 15)) new_axis(affordable_extent());
    if (choices_.chance(25)) choices_.shuffle(axes_);
    return reduce_axes_.empty() ? elementwise() : reduction();
  }

 private:
  /// The factor by which the stage's work may still grow.
  int64_t room() const { return draft_.by_scale(4'000, 150'000, 1 << 28) / draft_.count(source_.shape()) / growth_; }

  int64_t affordable(int64_t factor) {
    factor = std::min(factor, std::max<int64_t>(room(), 1));
    growth_ *= std::max<int64_t>(factor, 1);
    return factor;
  }
  int64_t affordable_extent() { return affordable(draft_.draw_extent(choices_)); }

  // `make` replaces the spatial axes by the stage's own.
  Axis new_axis(const Expr& extent) { return axes_.emplace_back(reduce_axis("i", extent)); }
  Axis new_reduce_axis(const Expr& extent) { return reduce_axes_.emplace_back(reduce_axis(draft_.name("r"), extent)); }

  /// A window's tap: an axis in a reduction, and otherwise a constant that differs from read to read.
  Expr new_tap(int64_t count) {
    return reduces_ ? new_reduce_axis(count) : taps_.emplace_back(reduce_axis("tap", count));
  }

  Expr guarded(const Expr& index, const Expr& extent) {
    inside_.push_back(index >= 0);
    inside_.push_back(index < extent);
    return index;
  }

  Tensor padded() {
    Shape before;
    Shape after;
    for (const Expr& extent : source_.shape()) {
      const bool grows = choices_.chance(70) && draft_.value_of(extent) > 0 && affordable(2) == 2;
      before.emplace_back(grows ? choices_.below(4) : 0);
      after.emplace_back(grows ? choices_.below(4) : 0);
    }
    const bool empty = std::ranges::count(draft_.values_of(source_.shape()), 0) > 0;
    if (empty || choices_.chance(60))
      return pad(source_, before, after, cast(source_.type(), choices_.among({0, 0, 1})));
    return pad(source_, before, after, choices_.among({PadMode::edge, PadMode::reflect, PadMode::wrap}));
  }

  /// Adds the source's index on `axis`, and on the next axis too if it reads the two as one.
  void add_index(int& axis) {
    const Expr extent = source_.shape()[axis];
    const int64_t size = draft_.value_of(extent);
    if (reduces_ && choices_.chance(30)) {
      indices_.push_back(new_reduce_axis(extent));
    } else if (pointwise_ || size == 0 || !choices_.chance(60)) {
      indices_.push_back(new_axis(extent));
    } else if (axis + 1 < source_.rank() && choices_.chance(10)) {
      const Expr inner = source_.shape()[++axis];
      const Axis both = reduces_ && choices_.chance(30) ? new_reduce_axis(extent * inner) : new_axis(extent * inner);
      indices_.insert(indices_.end(), {both / inner, both % inner});
    } else {
      indices_.push_back(choices_.chance(45) ? irregular_index(extent, size) : window_index(extent, size));
    }
  }

  Expr window_index(const Expr& extent, int64_t size) {
    // A long stride comes with a longer window, as in a short-time Fourier transform.
    const int64_t hop =
        draft_.scale == Scale::huge && choices_.chance(8) && room() >= 4096 ? choices_.among({128, 16, 100}) : 1;
    const int64_t taps = affordable(hop * choices_.among({3, 2, 1, 3, 5}));
    const int64_t stride = hop * choices_.among({1, 1, 1, 2, 2, 3});
    const int64_t dilation = choices_.among({1, 1, 1, 2});
    const int64_t span = dilation * (taps - 1) + 1;
    const Expr tap = new_tap(taps) * dilation;
    const int64_t kind = choices_.below(6);
    if (kind < 3 && span <= size) return new_axis((extent - span) / stride + 1) * stride + tap;
    if (kind == 5 && affordable(stride) == stride) {
      const Expr spread = new_axis(extent * stride) + 1 - tap;
      inside_.push_back(spread % stride == 0);
      return guarded(spread / stride, extent);
    }
    const Expr index = new_axis((extent - 1) / stride + 1) * stride + tap - choices_.below(span);
    return choices_.chance(30) ? random_clamp(choices_, index, extent - 1) : guarded(index, extent);
  }

  Expr irregular_index(const Expr& extent, int64_t size) {
    const int64_t factor = choices_.between(2, 5);
    switch (choices_.below(7)) {
      case 0:
        return extent - 1 - new_axis(extent);
      case 1:
        return new_axis(extent * affordable(factor)) / factor;
      case 2:
        return (new_axis(extent) * choices_.among({1, 1, 2, -1}) + factor) % extent;
      case 3: {
        const Axis outer = new_axis((extent + factor - 1) / factor);
        return guarded(outer * factor + new_axis(factor), extent);
      }
      case 4:
        return choices_.below(size);
      case 5:
        return guarded(new_axis(extent + factor) - choices_.below(factor + 1), extent);
      default: {
        const DType type = size < 100 ? choices_.among({i32, i64, u8, i8}) : i32;
        const auto values = [&] { return picks(type, size, factor); };
        return draft_.add_input(placeholder(draft_.name("picks"), type, {extent}), values)(new_axis(extent));
      }
    }
  }

  Buffer picks(DType type, int64_t size, int64_t first) {
    Buffer values(type, {size});
    for (int64_t i = 0; i < size; ++i) values.set(i, static_cast<double>((i * i + first) % size));
    if (choices_.chance(15)) {
      values.set(choices_.below(size), choices_.among({static_cast<double>(size), -1e9, 1e9}));
      draft_.program.has_bad_index = true;
    }
    return values;
  }

  std::vector<Axis> all_axes() const {
    std::vector<Axis> all = axes_;
    all.insert(all.end(), reduce_axes_.begin(), reduce_axes_.end());
    return all;
  }

  /// A new input or table over some of the axes, each with a chance in percent.
  Expr read_new_input(DType type, int spatial_chance, int reduction_chance) {
    std::vector<Axis> used;
    for (size_t i = 0; const Axis& axis : all_axes()) {
      if (choices_.chance(i++ < axes_.size() ? spatial_chance : reduction_chance)) used.push_back(axis);
    }
    return read_new_input(type, used);
  }

  Expr read_new_input(DType type, std::vector<Axis> axes) {
    if (choices_.chance(40)) choices_.shuffle(axes);
    const Shape shape = extents_of(axes);
    const auto values = [&, seed = draft_.names] {
      return random_data(type, draft_.values_of(shape), draft_.data, seed);
    };
    const std::vector<Expr> indices(axes.begin(), axes.end());
    const bool fixed = std::ranges::all_of(shape, is_constant);
    const int64_t kind = fixed ? choices_.below(6) : 0;
    if (kind == 5 && draft_.count(shape) < 50) return constant(draft_.name("table"), values())(indices);
    return draft_.add_input((kind < 3 ? placeholder : parameter)(draft_.name("w"), type, shape), values)(indices);
  }

  /// Any earlier tensor, along axes of its own extents where there are some.
  Expr read_earlier() {
    const Tensor tensor = choices_.among(draft_.tensors);
    std::vector<Axis> axes = all_axes();
    std::vector<Expr> indices;
    for (const Expr& extent : tensor.shape()) {
      if (draft_.value_of(extent) == 0) return 1;
      const auto match = std::ranges::find_if(axes, [&](const Axis& axis) { return equal(axis.extent(), extent); });
      if (match != axes.end()) {
        indices.push_back(*match);
        axes.erase(match);
      } else {
        const Expr index = axes.empty() ? Expr(0) : choices_.among(axes);
        indices.push_back(choices_.chance(50) ? index % extent : min(index, extent - 1));
      }
    }
    return tensor(indices);
  }

  Expr read_source() {
    ExprMap<Expr> offsets;
    for (const Axis& tap : taps_) offsets[tap] = cast(i64, choices_.below(draft_.value_of(tap.extent())));
    const Expr value = source_(indices_);
    if (inside_.empty()) return substitute(value, offsets);
    return substitute(select(all_of(inside_), value, cast(value.type(), choices_.among({0, 0, 2}))), offsets);
  }

  Expr operand(DType type) {
    const int64_t kind = choices_.below(8);
    if (kind < 2) return cast(type, choices_.among({2, 1, 3, 0, -1, 4, 7, -3}));
    if (kind == 2 && !all_axes().empty()) return cast(type, choices_.among(all_axes()));
    if (kind == 3) return read_new_input(type, 50, 50);
    return cast(type, kind < 6 ? read_earlier() : read_source());
  }

  Expr operations(const Expr& value, int depth) {
    return random_operations(choices_, value, depth, [this](DType type) { return operand(type); });
  }

  /// The stage whose components are `finish(parts)`.
  std::vector<Tensor> define(const std::vector<Expr>& parts,
                             const std::function<std::vector<Expr>(const std::vector<Expr>&)>& finish) {
    return compute_tuple(draft_.name("t"), extents_of(axes_), [&](const std::vector<Expr>& at) {
      ExprMap<Expr> own;
      for (size_t i = 0; i < at.size(); ++i) own[axes_[i]] = at[i];
      std::vector<Expr> placed(parts.size());
      std::ranges::transform(parts, placed.begin(), [&](const Expr& part) { return substitute(part, own); });
      return finish(placed);
    });
  }

  std::vector<Tensor> elementwise() {
    Expr value = read_source();
    if (!taps_.empty() && value.type() != boolean) value = value + read_source();
    if (!axes_.empty() && choices_.chance(15))
      value = random_cases(choices_, choices_.among(axes_), value, [this](DType type) { return operand(type); });
    std::vector<Expr> values = {operations(value, 3)};
    if (choices_.chance(8)) values.push_back(operations(value, 2));
    return define(values, std::identity());
  }

  Expr weights(DType type) {
    if (choices_.chance(30)) return read_new_input(type, 30, 80);
    std::vector<Axis> axes = reduce_axes_;
    for (const Axis& axis : axes_) {
      if (std::ranges::none_of(indices_, [&](const Expr& index) { return depends_on(index, axis); })) {
        axes.push_back(axis);
      }
    }
    return read_new_input(type, axes);
  }

  /// A triangle or a band of the terms, as attention has.
  Expr masked(const Expr& term, const Expr& elsewhere) {
    const Expr axis = choices_.among(reduce_axes_);
    const Expr diagonal = (axes_.empty() ? Expr(5) : choices_.among(axes_)) - choices_.below(3);
    const int64_t width = choices_.among({0, 0, 3, 40});
    return select(width > 0 ? axis <= diagonal && axis > diagonal - width : axis <= diagonal, term, elsewhere);
  }

  std::vector<Tensor> reduction() {
    Expr where = true;
    if (choices_.chance(50)) where = all_of(std::exchange(inside_, {}));
    const int64_t kind = choices_.below(12);
    Expr term = read_source();

    if (term.type() == boolean || choices_.chance(10)) term = cast(choices_.among({f32, i32, f64, i16}), term);
    if (kind < 5) term = term * weights(term.type());
    if (choices_.chance(25)) term = operations(term, 2);
    // Products are of integers: whether one of floats overflows depends on the order.
    if (term.type() == boolean || kind == 11) term = cast(i32, term);
    if (choices_.chance(15)) {
      const Axis axis = choices_.among(reduce_axes_);
      where =
          choices_.chance(50) ? where && axis <= choices_.among(all_axes()) : select(where, operand(boolean), false);
    }
    const bool lowest_first = choices_.chance(50);
    if (kind < 7 && choices_.chance(15)) term = term * read_new_input(term.type(), 50, 0);
    if (choices_.chance(10)) term = masked(term, kind < 7 ? cast(term.type(), 0) : lowest(term.type()));
    std::vector<Tensor> results = define({term, where}, [&](const std::vector<Expr>& parts) {
      return reduce_terms(kind, lowest_first, parts[0], parts[1]);
    });
    if (kind >= 7 || !choices_.chance(50)) return results;
    std::ranges::reverse(reduce_axes_);
    const std::vector<Tensor> other = define({term, where}, [&](const std::vector<Expr>& parts) {
      return reduce_terms(kind, lowest_first, parts[0], parts[1]);
    });
    return {with_alternative(results[0], {.name = "reversed", .formula = other[0]})};
  }

  std::vector<Expr> reduce_terms(int64_t kind, bool lowest_first, const Expr& term, const Expr& where) const {
    if (kind < 7) return {sum(term, reduce_axes_, where)};
    if (kind < 9) return {(lowest_first ? minimum : maximum)(term, reduce_axes_, where)};
    if (kind == 9) {
      const Extremum best = (lowest_first ? argmin : argmax)(term, reduce_axes_, where, {});
      return {best.value, best.index};
    }
    if (kind == 11) return {product(term | 1, reduce_axes_, where)};
    const Reducer parity_and_peak{.name = "parity_and_peak",
                                  .identity = {cast(u16, 0), lowest(term.type())},
                                  .combine = [](const Reducer::Tuple& a, const Reducer::Tuple& b) -> Reducer::Tuple {
                                    return {a[0] ^ b[0], max(a[1], b[1])};
                                  }};
    return reduce(parity_and_peak, {cast(u16, term), term}, reduce_axes_, where);
  }

  Draft& draft_;
  Choices choices_;
  Tensor source_;
  bool reduces_ = false;
  bool pointwise_ = false;
  int64_t growth_ = 1;
  std::vector<Axis> axes_, reduce_axes_, taps_;
  std::vector<Expr> indices_;
  std::vector<Expr> inside_;  ///< the conditions under which the indices are in range
};

void add_first_input(Draft& draft, Choices& setup) {
  const DType type = draft.scale != Scale::small && !setup.chance(40) ? f32 : random_type(setup);
  const bool symbolic = setup.chance(draft.scale == Scale::huge ? 35 : 15);
  std::vector<int64_t> values;
  int64_t room = draft.by_scale(700, 6'000, 1 << 24);
  for (int rank = setup.chance(2) ? 0 : setup.among({1, 2, 2, 2, 3, 3, 4}); rank > 0; --rank) {
    values.push_back(std::min(draft.draw_extent(setup), room));
    room /= std::max<int64_t>(values.back(), 1);
  }
  if (draft.scale == Scale::huge && !values.empty()) values[0] *= std::max<int64_t>(room / setup.among({16, 61, 4}), 1);
  setup.shuffle(values);
  Shape shape;
  for (const int64_t value : values)
    shape.push_back(symbolic && setup.chance(60) ? draft.new_size(value, values.size()) : value);
  draft.tensors = {
      draft.add_input(placeholder("x", type, shape), [&] { return random_data(type, values, draft.data, 100); })};
}

}  // namespace

Program random_program(const Recipe& recipe, Choices& setup, Scale scale) {
  if (recipe.family == Family::pipeline) return random_pipeline(recipe, setup);
  if (recipe.family == Family::window && scale != Scale::huge) return random_window(recipe, setup);
  if (recipe.family == Family::constructs && scale != Scale::huge) return random_constructs(recipe, setup, scale);
  Draft draft;
  draft.scale = scale;
  draft.data = setup.chance(30) ? setup.among({Data::fractions, Data::extremes}) : Data::small_integers;
  add_first_input(draft, setup);
  std::vector<Tensor>& outputs = draft.program.outputs;
  for (const Numbers& numbers : recipe.stages.empty() ? std::vector<Numbers>(1) : recipe.stages) {
    const std::vector<Tensor> results = StageMaker(draft, numbers).make();
    draft.tensors.insert(draft.tensors.end(), results.begin(), results.end());
  }
  // What nothing reads is an output, and now and then so is what something does.
  for (size_t i = draft.tensors.size() - 1; i > 0; --i) {
    const Tensor& tensor = draft.tensors[i];
    const bool needed = std::ranges::any_of(
        definitions_of(outputs), [&](const Tensor& other) { return other.operator->() == tensor.operator->(); });
    const bool distinct = tensor->kind == Definition::Kind::computed && std::ranges::count(outputs, tensor) == 0;
    if (distinct && (!needed || setup.chance(tensor->types.size() > 1 ? 50 : 6))) outputs.push_back(tensor);
  }
  if (outputs.empty()) {
    const Tensor& input = draft.tensors[0];
    outputs = {compute("copy", input.shape(), [&](const std::vector<Expr>& at) { return input(at); })};
  }
  return draft.program;
}

}  // namespace weft::fuzz
