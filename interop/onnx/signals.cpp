#include <weft/interop/onnx/node.h>
#include <weft/ir/node.h>
#include <weft/ir/reduction.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <cmath>
#include <numbers>

// Fourier transforms, their windows, and the other operators of audio models.

namespace weft::importer {
namespace {

constexpr int64_t longest_transform = 1 << 22;

/// A pass of a transform sums at most this many terms, unless the length has a greater prime factor.
constexpr int64_t greatest_radix = 32;

void check_length(std::string_view what, int64_t length) {
  if (length < 1 || length > longest_transform) {
    fail<DefinitionError>("{} {} must be from 1 to the limit of {} (2^22)", what, length, longest_transform);
  }
}

/// The cosine and sine of each multiple of a `count`-th of a turn, exact where they are 0.
Buffer roots_of_unity(int64_t count, DType type) {
  const Buffer roots(type, {2, count});
  for (int64_t i = 0; i < count; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(count);
    const auto exact = [&](double value) { return 4 * i % count == 0 ? std::round(value) : value; };
    roots.set(i, exact(std::cos(angle)));
    roots.set(count + i, exact(std::sin(angle)));
  }
  return roots;
}

int64_t radix_of(int64_t length) {
  int64_t radix = std::min(length, greatest_radix);
  while (length % radix != 0) --radix;
  if (radix > 1 || length == 1) return radix;
  for (radix = greatest_radix; length % radix != 0;) ++radix;
  return radix;
}

/// The first `bins` of the transform along the last axis of `x`, whose first axis holds the real parts and perhaps the
/// imaginary ones. This is Stockham's algorithm: each pass joins `radix` interleaved transforms into a longer one.
Tensor fourier(const std::string& name, const Tensor& x, int64_t bins, bool inverse) {
  const int64_t length = *x.shape().back().as_integer();
  const Tensor roots = constant(name + ".roots", roots_of_unity(length, x.type()));
  Shape shape = x.shape();
  shape.emplace_back(1);
  Tensor parts = reshaped(name + ".parts", x, shape);
  int64_t done = 1;
  do {
    const int64_t radix = radix_of(length / done), count = length / done / radix;
    const auto factor = [&](const Expr& to, const Expr& from, const Expr& j, const Expr& k) {
      const Expr turn = tidy(j * k % (done * radix) * count), sine = roots(1, turn);
      return select(to == from, roots(0, turn), select((to == 0) != inverse, sine, -sine));
    };
    const int64_t size = count == 1 ? bins : done * radix;
    const Expr sources = parts.shape()[0];
    const std::string pass = fmt::format("{}.length{}", name, done * radix);
    // A table for a large prime would grow with its square.
    const Tensor table =
        radix <= greatest_radix ? compute(pass + ".factors", {2, sources, radix, size}, factor) : Tensor();
    shape.front() = 2;
    shape[shape.size() - 2] = count;
    shape.back() = size;
    parts = compute(pass, shape, [&](const Indices& at) {
      const Axis from = reduce_axis("part", sources), j = reduce_axis("j", radix);
      const Expr& k = at.back();
      Indices source = at;
      source.front() = from;
      source[at.size() - 2] = tidy(at[at.size() - 2] + j * count);
      source.back() = tidy(k % done);
      return sum(parts(source) * (table.defined() ? table(at[0], from, j, k) : factor(at[0], from, j, k)), {from, j});
    });
    done *= radix;
  } while (done < length);
  shape.erase(shape.end() - 2);
  return reshaped(name + ".bins", parts, shape);
}

/// The extent of the last axis, which holds a real number or the two parts of a complex one.
int64_t part_count(const Tensor& x) {
  check_float("the input", x);
  const int64_t parts = x.rank() < 2 ? 0 : x.shape().back().as_integer().value_or(0);
  if (parts != 1 && parts != 2) fail<DefinitionError>("the input's shape {} must end in 1 or 2", describe(x.shape()));
  return parts;
}

/// `list` with its last element first, and the one at `axis` last.
Indices in_transform_order(Indices list, size_t axis) {
  std::rotate(list.begin() + static_cast<ptrdiff_t>(axis), list.begin() + static_cast<ptrdiff_t>(axis) + 1,
              list.end() - 1);
  std::rotate(list.begin(), list.end() - 1, list.end());
  return list;
}

Outputs convert_dft(Node& n) {
  const Tensor& x = n.input(0);
  const int64_t parts = part_count(x);
  const size_t axis = axis_in(n.given(2) ? n.known_integer(2) : n.integer("axis", n.opset < 20 ? 1 : -2), x.rank());
  if (std::cmp_equal(axis, x.rank() - 1)) fail<DefinitionError>("the axis must not be the last, which holds the parts");
  const bool inverse = n.flag("inverse"), halves = n.flag("onesided") && !inverse,
             mirrors = n.flag("onesided") && inverse;
  const int64_t given = constant_extent("the signal's length", x.shape()[axis]);
  const int64_t length = n.given(1) ? n.known_integer(1) : mirrors ? 2 * (given - 1) : given;
  check_length("dft_length", length);

  Shape shape = x.shape();
  shape[axis] = length;
  const Tensor padded = compute(n.name + ".padded", shape, [&](Indices at) {
    // The half of a real signal's spectrum that is left out holds the conjugates.
    const Expr is_mirrored = 2 * at[axis] > length;
    if (mirrors) at[axis] = min(at[axis], length - at[axis]);
    const Expr value = length <= given ? widen(x(at)) : select(at[axis] < given, widen(x(at)), 0);
    return mirrors && parts == 2 ? select(is_mirrored && at.back() == 1, -value, value) : value;
  });
  const Tensor signal = compute(n.name + ".signal", in_transform_order(shape, axis), [&](const Indices& at) {
    Indices source(at.begin() + 1, at.end() - 1);
    source.insert(source.begin() + static_cast<ptrdiff_t>(axis), at.back());
    source.push_back(at.front());
    return padded(source);
  });
  const Tensor bins = fourier(n.name, signal, halves ? length / 2 + 1 : length, inverse);
  shape[axis] = bins.shape().back();
  shape.back() = mirrors ? 1 : 2;
  return compute(n.name, shape, [&](const Indices& at) {
    const Expr value = bins(in_transform_order(at, axis));
    return cast(x.type(), inverse ? value / length : value);
  });
}

Outputs convert_stft(Node& n) {
  const Tensor& x = n.input(0);
  if (x.rank() != 2) check_rank("the signal", x, 3);
  const int64_t parts = x.rank() == 2 ? 1 : part_count(x), step = n.known_integer(1);
  check_float("the signal", x);
  check_range("frame_step", {step}, 1);
  if (n.given(2)) check_rank("the window", n.input(2), 1);
  const int64_t length = n.given(3)
                             ? n.known_integer(3)
                             : constant_extent("a frame's length", n.given(2) ? n.input(2).shape()[0] : x.shape()[1]);
  check_length("frame_length", length);
  if (n.given(2)) check_shape("the window", n.input(2), {length});
  if (!prove(x.shape()[1] >= length)) {
    fail<DefinitionError>("frame_length {} is longer than the signal {}", length, describe(x.shape()));
  }
  const Expr count = canonical((x.shape()[1] - length) / step + 1);
  const auto sample = [&](const Expr& part, const Expr& b, const Expr& frame, const Expr& i) {
    const Expr time = tidy(frame * step + i), value = widen(x.rank() == 2 ? x(b, time) : x(b, time, part));
    return n.given(2) ? value * widen(n.input(2)(i)) : value;
  };
  const Tensor frames = compute(n.name + ".frames", {parts, x.shape()[0], count, length}, sample);
  const Tensor bins = fourier(n.name, frames, n.flag("onesided", true) ? length / 2 + 1 : length, false);
  return compute(n.name, {x.shape()[0], count, bins.shape().back(), 2},
                 [&](const Indices& at) { return cast(x.type(), bins(in_transform_order(at, 2))); });
}

/// a₀ - a₁·cos θ + a₂·cos 2θ, where θ makes one turn.
Outputs cosine_window(const Node& n, double a0, double a1, double a2 = 0) {
  const int64_t size = n.known_integer(0);
  check_range("size", {size}, 0);
  const double step = 2 * std::numbers::pi / static_cast<double>(n.flag("periodic", true) ? size : size - 1);
  return compute(n.name, {size}, [&](const Expr& i) {
    const Expr angle = cast(f64, i) * step;
    return cast(n.type_attribute("output_datatype", f32), a0 - a1 * cos(angle) + a2 * cos(2 * angle));
  });
}

Outputs convert_hamming_window(Node& n) {
  const double alpha = n.opset < 29 ? 25.0 / 46 : 0.54;
  return cosine_window(n, n.real("alpha", alpha), n.real("beta", 1 - alpha));
}

/// Triangles whose corners are evenly spaced in mels, and rounded down to bins.
Outputs convert_mel_weight_matrix(Node& n) {
  const int64_t bands = n.known_integer(0), length = n.known_integer(1), rate = n.known_integer(2);
  check_length("num_mel_bins", bands);
  check_length("dft_length", length);
  check_range("sample_rate", {rate}, 1);
  const auto mels = [&](size_t i) { return log(1 + cast(f64, n.scalar(i)) / 700); };
  const Tensor corners = compute(n.name + ".corners", {bands + 2}, [&](const Expr& i) {
    const Expr hertz = 700 * (exp(mels(3) + cast(f64, i) * (mels(4) - mels(3)) / (bands + 2)) - 1);
    return floor(hertz * (length + 1) / rate);
  });
  return compute(n.name, {length / 2 + 1, bands}, [&](const Expr& row, const Expr& band) {
    const Expr bin = cast(f64, row), low = corners(band), peak = corners(band + 1), high = corners(band + 2);
    const Expr slope = select(bin < peak, (bin - low) / max(peak - low, 1), (high - bin) / max(high - peak, 1));
    return cast(n.type_attribute("output_datatype", f32), select(bin == peak, 1, max(slope, 0)));
  });
}

/// A depthwise convolution that goes on from the samples of an earlier call.
Outputs convert_causal_conv(Node& n) {
  const Tensor &x = n.input(0), &w = n.input(1);
  check_float("the input", x);
  check_rank("the input", x, 3);
  check_rank("the weights", w, 3);
  const int64_t taps = constant_extent("the kernel", w.shape()[2]), dilation = n.integer("dilation", 1);
  check_range("the kernel and its dilation", {taps, dilation}, 1);
  const Expr &batch = x.shape()[0], &channels = x.shape()[1], &length = x.shape()[2];
  const Expr kept = checked_count({taps - 1, dilation});
  check_shape("the weights", w, {channels, 1, taps});
  if (n.given(2)) check_shape("the bias", n.input(2), {channels});
  if (n.given(3)) check_shape("past_state", n.input(3), {batch, channels, kept});
  const Tensor samples = compute(n.name + ".samples", {batch, channels, kept + length}, [&](Expr b, Expr c, Expr t) {
    return select(t >= kept, x(b, c, t - kept), n.given(3) ? n.input(3)(b, c, t) : make_zero(x.type()));
  });
  const Tensor y = compute(n.name, x.shape(), [&](const Expr& b, const Expr& c, const Expr& t) {
    const Axis j = reduce_axis("j", taps);
    Expr z = sum(widen(samples(b, c, tidy(t + j * dilation))) * widen(w(c, 0, j)), {j});
    if (n.given(2)) z = z + widen(n.input(2)(c));
    return cast(x.type(), n.text("activation", "none") == "none" ? z : z * sigmoid(z));
  });
  return std::vector{y,
                     compute(n.name + ".state", {batch, channels, kept},
                             [&](const Expr& b, const Expr& c, const Expr& t) { return samples(b, c, t + length); })};
}

}  // namespace

std::vector<Converter> signal_converters() {
  const std::vector<std::string_view> window = {"output_datatype", "periodic"};
  return {
      {"BlackmanWindow", 1, window, [](Node& n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
      {"CausalConvWithState", 4, {"activation=none|silu|swish", "dilation"}, convert_causal_conv},
      {"DFT", 3, {"axis", "inverse", "onesided"}, convert_dft},
      {"HammingWindow", 1, {"alpha", "beta", "output_datatype", "periodic"}, convert_hamming_window},
      {"HannWindow", 1, window, [](Node& n) { return cosine_window(n, 0.5, 0.5); }},
      {"MelWeightMatrix", 5, {"output_datatype"}, convert_mel_weight_matrix},
      {"STFT", 4, {"onesided"}, convert_stft},
  };
}

}  // namespace weft::importer
