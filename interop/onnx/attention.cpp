#include <weft/interop/onnx/node.h>
#include <weft/ir/reduction.h>
#include <weft/ir/traverse.h>
#include <weft/ops/operands.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <cmath>

namespace weft::importer {
namespace {

/// Operand `i` as [batch, heads, sequence, size]. One of rank 3 has its heads side by side on the last axis.
Tensor by_head(const Node& n, size_t i, std::string_view head_count) {
  const Tensor& x = n.input(i);
  check_float("every input", x);
  check_rank("every input", x, n.input(0).rank() == 3 ? 3 : 4);
  if (x.rank() == 4) return x;
  const int64_t heads = n.integer(head_count, 0), width = constant_extent("the last axis", x.shape()[2]);
  if (heads < 1 || width % heads != 0) {
    fail<DefinitionError>("{} {} must divide the last axis of {}", head_count, heads, describe(x.shape()));
  }
  const int64_t size = width / heads;
  return compute(fmt::format("{}.input{}", n.name, i), {x.shape()[0], heads, x.shape()[1], size},
                 [&](const Expr& b, const Expr& h, const Expr& s, const Expr& d) { return x(b, s, h * size + d); });
}

/// `element` of [batch, heads, sequence, size], laid out as the node's first operand is.
Tensor with_heads_as_given(const Node& n, const Shape& shape, const std::function<Expr(const Indices&)>& element) {
  if (n.input(0).rank() == 4) return compute(n.name, shape, element);
  const Tensor y = compute(n.name + ".heads", shape, element);
  return compute(n.name, {shape[0], shape[2], tidy(shape[1] * shape[3])},
                 [&](const Expr& b, const Expr& s, const Expr& c) { return y(b, c / shape[3], s, c % shape[3]); });
}

/// The cache that is operand `i`, if there is one, and then `x`.
Tensor after_cache(const Node& n, size_t i, const Tensor& x) {
  if (!n.given(i)) return x;
  const Tensor& past = n.input(i);
  check_rank("the cache", past, 4);
  check_type("the cache", past, x.type());
  Shape shape = x.shape();
  const Expr length = shape[2] = past.shape()[2];
  check_shape("the cache", past, shape);
  if (length.as_integer() == 0) return x;
  shape[2] = canonical(length + x.shape()[2]);
  return compute(fmt::format("{}.present{}", n.name, i), shape,
                 [&](const Expr& b, const Expr& h, const Expr& s, const Expr& d) {
                   return select(s < length, past(b, h, s, d), x(b, h, s - length, d));
                 });
}

/// A mask may end before the keys do, and then hides the rest.
bool is_short(const Tensor& mask, const Expr& keys) {
  return mask.rank() > 0 && mask.shape().back().as_integer() != 1 && !same_extent(mask.shape().back(), keys);
}

void check_masks(const Node& n, Shape scores) {
  check_range("a window's size", {n.integer("left_window_size", -1), n.integer("right_window_size", -1)}, -1);
  if (n.given(6)) {
    if (n.given(4)) fail<DefinitionError>("nonpad_kv_seqlen can't be given with past_key");
    check_type("nonpad_kv_seqlen", n.input(6), i64);
    check_shape("nonpad_kv_seqlen", n.input(6), {scores[0]});
  }
  if (!n.given(3)) return;
  const Tensor& mask = n.input(3);
  if (is_short(mask, scores[3]) &&
      mask.shape().back().as_integer().value_or(0) < scores[3].as_integer().value_or(INT64_MAX)) {
    scores[3] = mask.shape().back();
  }
  check_broadcast("the mask", mask, scores);
}

Expr capped(const Node& n, const Expr& score) {
  const double cap = n.real("softcap", 0);
  return cap > 0 ? tanh(score / cap) * cap : score;
}

/// A score after the masks. What may not be attended to is minus infinity.
Expr masked(const Node& n, Expr score, const Shape& shape, const Indices& at) {
  const Expr hidden = lowest(score.type());
  const Expr& key = at[3];
  std::vector<Expr> visible;
  if (n.given(3)) {
    const Tensor& masks = n.input(3);
    Indices place = broadcast_index(masks.shape(), at);
    if (is_short(masks, shape[3])) {
      // A ranged length of 1 broadcasts, as a fixed one does.
      const Expr& length = masks.shape().back();
      place.back() = is_constant(length) ? key : select(length == 1, 0, key);
      visible.push_back(place.back() < length);
    }
    const Expr mask = masks(place);
    score = mask.type() == boolean ? select(mask, score, hidden) : score + cast(score.type(), mask);
  }
  // The query's position among the keys.
  Expr query = n.given(4) ? tidy(at[2] + n.input(4).shape()[2]) : at[2];
  if (n.given(6)) {
    visible.push_back(key < n.input(6)(at[0]));
    query = at[2] + (n.input(6)(at[0]) - shape[2]);
  }
  if (n.flag("is_causal")) visible.push_back(key <= query);
  if (const int64_t left = n.integer("left_window_size", -1); left >= 0) visible.push_back(query - left <= key);
  if (const int64_t right = n.integer("right_window_size", -1); right >= 0) visible.push_back(key <= query + right);
  return visible.empty() ? score : select(all_of(visible), score, hidden);
}

Outputs convert_attention(Node& n) {
  if (n.given(4) != n.given(5)) fail<DefinitionError>("past_key and past_value must be given together");
  const Tensor q = by_head(n, 0, "q_num_heads");
  const Tensor k = after_cache(n, 4, by_head(n, 1, "kv_num_heads")),
               v = after_cache(n, 5, by_head(n, 2, "kv_num_heads"));
  const Shape &qs = q.shape(), &ks = k.shape(), &vs = v.shape();
  const int64_t heads = constant_extent("the head count", qs[1]), shared = constant_extent("the head count", ks[1]);
  if (!same_extent(qs[0], ks[0]) || !same_extent(qs[3], ks[3]) || shared == 0 || heads % shared != 0 ||
      !std::equal(ks.begin(), ks.end() - 1, vs.begin(), same_extent)) {
    fail<DefinitionError>("queries {}, keys {} and values {} don't fit", describe(qs), describe(ks), describe(vs));
  }
  const Shape shape = {qs[0], qs[1], qs[2], ks[2]};
  check_masks(n, shape);
  const auto shared_head = [&](const Expr& head) { return tidy(head / (heads / shared)); };
  const double scale = n.real("scale", 1 / std::sqrt(constant_extent("the size of a head", qs[3])));

  const Tensor scores = compute(n.name + ".scores", shape, [&](const Indices& at) {
    const Axis d = reduce_axis("d", qs[3]);
    const Expr term = widen(q(at[0], at[1], at[2], d)) * widen(k(at[0], shared_head(at[1]), at[3], d));
    return sum(term, {d});
  });
  const Tensor logits = compute(n.name + ".masked", shape,
                                [&](const Indices& at) { return masked(n, capped(n, scores(at) * scale), shape, at); });
  const auto over_keys = [&](const std::string& name, const Tensor& x, auto reduction) {
    return compute(n.name + name, {qs[0], qs[1], qs[2], 1}, [&](const Indices& at) {
      const Axis key = reduce_axis("key", ks[2]);
      return reduction(x(at[0], at[1], at[2], key), {key}, true);
    });
  };
  const Tensor top = over_keys(".max", logits, maximum);
  const Tensor powers = elementwise(n.name + ".exp", {logits, top}, [](const std::vector<Expr>& e) {
    return select(e[1] == lowest(e[1].type()), 0, exp(e[0] - e[1]));
  });
  const Tensor total = over_keys(".total", powers, sum);
  // The greatest power is 1, so only the total of a fully masked row is less. That row becomes zero.
  const auto divisor = [&](const Indices& at) { return max(total(at[0], at[1], at[2], 0), 1); };

  const Tensor y = with_heads_as_given(n, {qs[0], qs[1], qs[2], vs[3]}, [&](const Indices& at) {
    const Axis key = reduce_axis("key", ks[2]);
    const Expr value = cast(powers.type(), v(at[0], shared_head(at[1]), key, at[3]));
    return cast(q.type(), sum(powers(at[0], at[1], at[2], key) * value, {key}) / divisor(at));
  });
  const Tensor shown = compute(n.name + ".shown", shape, [&](const Indices& at) {
    const Expr raw = scores(at) * scale;
    const std::vector<Expr> modes = {raw, capped(n, raw), logits(at), powers(at) / divisor(at)};
    return cast(q.type(), modes[n.integer("qk_matmul_output_mode", 0)]);
  });
  n.flops = 2 * volume({qs[0], qs[1], qs[2], ks[2], tidy(qs[3] + vs[3])});
  return std::vector{y, k, v, shown};
}

/// Turns pairs of a head's first elements, which are neighbours or half of them apart.
Outputs convert_rotary_embedding(Node& n) {
  const Tensor x = by_head(n, 0, "num_heads");
  const Shape& shape = x.shape();
  const int64_t size = constant_extent("the size of a head", shape[3]), stated = n.integer("rotary_embedding_dim", 0);
  const int64_t turned = stated == 0 ? size : stated, half = turned / 2;
  if (turned < 2 || turned > size || turned % 2 != 0) {
    fail<DefinitionError>("rotary_embedding_dim {} must be even, and at most the {} elements of a head", turned, size);
  }
  const Tensor &cosines = n.input(1), &sines = n.input(2);
  check_rank("cos_cache", cosines, n.given(3) ? 2 : 3);
  check_shape("sin_cache", sines, cosines.shape());
  if (cosines.shape().back().as_integer() != half) {
    fail<DefinitionError>("cos_cache {} must end in {} angles", describe(cosines.shape()), half);
  }
  if (n.given(3)) check_type("position_ids", n.input(3), i64);
  if (n.given(3)) check_broadcast("position_ids", n.input(3), {shape[0], shape[2]});
  if (!n.given(3)) check_broadcast("cos_cache", cosines, {shape[0], shape[2], half});
  return with_heads_as_given(n, shape, [&](const Indices& at) {
    const Expr& d = at[3];
    const auto element = [&](const Expr& i) { return widen(x(at[0], at[1], at[2], i)); };
    const auto angle = [&](const Tensor& cache, const Expr& pair) {
      if (!n.given(3)) return widen(cache(broadcast_index(cache.shape(), {at[0], at[2], pair})));
      return widen(cache(n.input(3)(broadcast_index(n.input(3).shape(), {at[0], at[2]})), pair));
    };
    const bool adjoins = n.flag("interleaved");
    const Expr first = adjoins ? d / 2 : d, second = adjoins ? d / 2 : d - half;
    const Expr value =
        select(adjoins ? d % 2 == 0 : d < half,
               element(d) * angle(cosines, first) - element(adjoins ? d / 2 * 2 + 1 : d + half) * angle(sines, first),
               element(d) * angle(cosines, second) + element(adjoins ? d / 2 * 2 : d - half) * angle(sines, second));
    return cast(x.type(), turned == size ? value : select(d < turned, value, element(d)));
  });
}

}  // namespace

std::vector<Converter> attention_converters() {
  // The softmax runs in float32, or float64 for such inputs.
  return {
      {"Attention",
       7,
       {"is_causal", "kv_num_heads", "left_window_size", "q_num_heads", "qk_matmul_output_mode=0|1|2|3",
        "right_window_size", "scale", "softcap", "softmax_precision"},
       convert_attention},
      {"RotaryEmbedding", 4, {"interleaved", "num_heads", "rotary_embedding_dim"}, convert_rotary_embedding},
  };
}

}  // namespace weft::importer
