// Times products with narrow weights or integer operands against the same products in float32.
//
//     narrow_types [--target CPU] [--show] [PART OF A NAME]...

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "time_in_turn.h"

namespace {

using namespace weft;

/// Collects the inputs of one formula.
struct Inputs {
  bool binds_weights = true;
  std::vector<Tensor> given = {}, bound = {};

  Tensor data(const std::string& name, DType type, const Shape& shape) {
    return given.emplace_back(placeholder(name, type, shape));
  }
  Tensor weights(const std::string& name, DType type, const Shape& shape) {
    return binds_weights ? bound.emplace_back(parameter(name, type, shape)) : data(name, type, shape);
  }
};

using Define = std::function<Tensor(Inputs&)>;
using Element = std::function<Expr(Expr j, Expr k)>;
using Matrix = std::function<Element(Inputs&, int64_t n, int64_t depth)>;

struct Case {
  std::string name;
  Define wide, narrow;
  bool binds_weights = true;
  bool is_inexact = false;  ///< off for convolutions, whose float side would multiply less
};

Define multiply(int64_t m, int64_t n, int64_t depth, DType data, const Matrix& matrix) {
  return [=](Inputs& inputs) {
    const Tensor x = inputs.data("x", data, {m, depth});
    const Element w = matrix(inputs, n, depth);
    const Axis k = reduce_axis("k", depth);
    const DType type = is_float(data) ? f32 : i32;
    return compute("y", {m, n}, [&](Expr i, Expr j) { return sum(cast(type, x(i, k)) * cast(type, w(j, k)), {k}); });
  };
}

Matrix plain(DType type) {
  return [=](Inputs& inputs, int64_t n, int64_t depth) -> Element {
    return [w = inputs.weights("w", type, {n, depth})](Expr j, Expr k) { return w(j, k); };
  };
}

Matrix transposed(DType type) {
  return [=](Inputs& inputs, int64_t n, int64_t depth) -> Element {
    return [w = inputs.weights("w", type, {depth, n})](Expr j, Expr k) { return w(k, j); };
  };
}

/// With a scale for each `group` weights of a row, or for each row if that is 0.
Matrix scaled(const Matrix& matrix, int64_t group) {
  return [=](Inputs& inputs, int64_t n, int64_t depth) -> Element {
    const Element w = matrix(inputs, n, depth);
    const Tensor scale = inputs.weights("scale", f32, {n, group > 0 ? depth / group : 1});
    return [=](Expr j, Expr k) { return cast(f32, w(j, k)) * scale(j, group > 0 ? k / group : 0); };
  };
}

/// The same elements, from a tensor of their own.
Matrix staged(const Matrix& matrix) {
  return [=](Inputs& inputs, int64_t n, int64_t depth) -> Element {
    return [w = compute("dequantized", {n, depth}, matrix(inputs, n, depth))](Expr j, Expr k) { return w(j, k); };
  };
}

Element nibbles(Inputs& inputs, int64_t n, int64_t depth) {
  return [w = inputs.weights("w", u8, {n, depth / 2})](Expr j, Expr k) {
    return cast(i32, (w(j, k / 2) >> cast(u8, k % 2 * 4)) & 15) - 8;
  };
}

Element selected_nibbles(Inputs& inputs, int64_t n, int64_t depth) {
  return [w = inputs.weights("w", u8, {n, depth / 2})](Expr j, Expr k) {
    return cast(f32, select(k % 2 == 0, w(j, k / 2) & 15, w(j, k / 2) >> 4)) - 8;
  };
}

/// The low nibbles of 16 bytes, and then the high ones.
Element nibble_halves(Inputs& inputs, int64_t n, int64_t depth) {
  return [w = inputs.weights("w", u8, {n, depth / 32, 16})](Expr j, Expr k) {
    return ((cast(i32, w(j, k / 32, k % 16)) >> cast(i32, k / 16 % 2 * 4)) & 15) - 8;
  };
}

Element nibbles_in_words(Inputs& inputs, int64_t n, int64_t depth) {
  return [w = inputs.weights("w", i32, {depth / 8, n})](Expr j, Expr k) {
    return ((w(k / 8, j) >> cast(i32, k % 8 * 4)) & 15) - 8;
  };
}

Element nibbles_along_results(Inputs& inputs, int64_t n, int64_t depth) {
  return [w = inputs.weights("w", u8, {depth, n / 2})](Expr j, Expr k) {
    return cast(i32, (w(k, j / 2) >> cast(u8, j % 2 * 4)) & 15) - 8;
  };
}

Case convolution(int64_t channels, int64_t filters, int64_t side, int64_t taps, int64_t stride = 1) {
  const Shape image = {1, channels, side, side}, filter = {filters, channels, taps, taps};
  const ConvOptions options{.strides = {stride, stride}, .pads = std::vector(4, taps / 2)};
  return {fmt::format("conv {0}x{0}/{1}, {2} to {3}, {4}x{4}, uint8 by int8", taps, stride, channels, filters, side),
          [=](Inputs& inputs) { return conv(inputs.data("x", f32, image), inputs.weights("w", f32, filter), options); },
          [=](Inputs& inputs) {
            const Tensor x = inputs.data("x", u8, image), w = inputs.weights("w", i8, filter);
            return conv_integer(x, w, inputs.weights("zero", u8, {}), Tensor(), options);
          }};
}

std::vector<Case> cases() {
  std::vector<Case> all;
  const auto add = [&](const std::string& name, std::array<int64_t, 3> sizes, DType data, const Matrix& matrix,
                       bool binds = true) {
    const auto [m, n, depth] = sizes;
    all.push_back({fmt::format("{}x{}x{}, {}{}", m, n, depth, name, binds ? "" : ", not bound"),
                   multiply(m, n, depth, f32, plain(f32)), multiply(m, n, depth, data, matrix), binds, true});
  };
  constexpr std::array<int64_t, 3> vector = {1, 4096, 4096};
  for (const bool binds : {true, false}) {
    add("float16", vector, f32, plain(f16), binds);
    add("bfloat16", vector, f32, plain(bf16), binds);
    add("8 bits, a scale a row", vector, f32, scaled(plain(i8), 0), binds);
    add("8 bits, groups of 32, staged", vector, f32, staged(scaled(plain(i8), 32)), binds);
    add("4 bits, a scale a row", vector, f32, scaled(nibbles, 0), binds);
    add("4 bits, groups of 32", vector, f32, scaled(nibbles, 32), binds);
    add("4 bits by select, groups of 128, staged", vector, f32, staged(scaled(selected_nibbles, 128)), binds);
    add("4 bits in halves, groups of 32", vector, f32, scaled(nibble_halves, 32), binds);
    add("4 bits in int32, groups of 128", vector, f32, scaled(nibbles_in_words, 128), binds);
    add("4 bits along the results", vector, f32, scaled(nibbles_along_results, 0), binds);
    add("int8 by int8", vector, i8, plain(i8), binds);
    add("int8 by 4 bits", vector, i8, nibbles, binds);
    add("uint8 by int8", {512, 512, 512}, u8, transposed(i8), binds);
  }
  for (const int64_t rows : {8, 128}) {
    add("float16", {rows, 2048, 2048}, f32, plain(f16));
    add("4 bits, groups of 32, staged", {rows, 2048, 2048}, f32, staged(scaled(nibbles, 32)));
  }
  add("uint8 by int8", {128, 1536, 384}, u8, transposed(i8));
  add("uint8 by uint8", {197, 768, 767}, u8, transposed(u8));
  add("int16 by int16", {512, 512, 512}, i16, transposed(i16));
  all.insert(all.end(), {convolution(3, 64, 224, 7, 2), convolution(64, 64, 56, 3), convolution(256, 64, 56, 1),
                         convolution(256, 256, 14, 3)});
  return all;
}

/// Returns a call of the kernel.
std::function<void()> prepare(const Case& entry, const Define& formula, const Target& target, bool shows) {
  Inputs inputs{entry.binds_weights};
  const Schedule schedule = auto_schedule({formula(inputs)}, {.target = target, .inexact = entry.is_inexact});
  if (shows) fmt::print("{}\n{}\n", schedule.to_cpp(), lower(schedule, {.target = target, .after = "asm"}));
  std::vector<Tensor> all = inputs.given;
  std::vector<Buffer> given, bound;
  for (const Tensor& tensor : inputs.given) given.push_back(random_buffer(tensor, given.size()));
  for (const Tensor& tensor : inputs.bound) bound.push_back(random_buffer(all.emplace_back(tensor), all.size()));
  const Kernel kernel = compile(schedule, all, {.target = target}).bind(bound);
  return [kernel, given, results = kernel.run(given)] { kernel.run(given, results); };
}

}  // namespace

int main(int argc, char** argv) {
  Target target = Target::host();
  bool shows = false;
  std::vector<std::string> wanted;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    if (argument == "--target" && i + 1 < argc) {
      target = target_named(argv[++i]);
    } else if (argument == "--show") {
      shows = true;
    } else {
      wanted.push_back(argument);
    }
  }
  fmt::print("| | float32, ms | narrow, ms | ratio |\n|---|--:|--:|--:|\n");
  for (const Case& entry : cases()) {
    const auto is_named = [&](const std::string& part) { return entry.name.find(part) != std::string::npos; };
    if (!wanted.empty() && std::ranges::none_of(wanted, is_named)) continue;
    const auto wide = prepare(entry, entry.wide, target, false), narrow = prepare(entry, entry.narrow, target, shows);
    std::vector<double> firsts, seconds, ratios;
    for (int round = 0; round < 7; ++round) {
      firsts.push_back(median_seconds(wide, 0.012));
      ratios.push_back(firsts.back() / seconds.emplace_back(median_seconds(narrow, 0.012)));
    }
    fmt::print("| {} | {:.3f} | {:.3f} | {:.2f} |\n", entry.name, 1e3 * median(firsts), 1e3 * median(seconds),
               median(ratios));
  }
}
