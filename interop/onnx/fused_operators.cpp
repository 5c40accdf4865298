#include <weft/interop/onnx/node.h>
#include <weft/ir/node.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <cmath>

// Operators of onnxruntime's own that published transformers hold, in terms of ONNX's.

namespace weft::importer {
namespace {

Value operand(const Node& n, size_t i) {
  n.input(i);
  return n.operands[i];
}

Value optional_operand(const Node& n, size_t i) { return n.given(i) ? n.operands[i] : Value(); }

/// `x` plus operand `i`, if that is given.
Value plus(Node& n, const std::string& suffix, const Value& x, size_t i) {
  if (!n.given(i)) return x;
  check_broadcast(fmt::format("input {}", i), n.input(i), x.tensor.shape());
  return apply_operator(n, "Add", n.name + suffix, {x, n.operands[i]});
}

Outputs biased_gelu(Node& n, const std::string& approximate) {
  return apply_operator(n, "Gelu", n.name, {plus(n, ".biased", operand(n, 0), 1)}, {{"approximate", approximate}})
      .tensor;
}

Outputs convert_quick_gelu(Node& n) {
  return apply_operator(n, "Swish", n.name, {operand(n, 0)}, {{"alpha", n.real("alpha", 1.702)}}).tensor;
}

/// Normalizes the sum of two inputs and a bias, and gives that sum as the fourth output.
template <bool Centres>
Outputs convert_skip_norm(Node& n) {
  for (size_t i = 1; i < std::min<size_t>(n.output_count, 3); ++i) {
    if (!n.file.outputs[i].empty()) fail<DefinitionError>("output {} is not supported", i);
  }
  n.input(1);
  const Value total = plus(n, ".biased", plus(n, ".sum", operand(n, 0), 1), Centres ? 4 : 3);
  const Value y = apply_operator(n, Centres ? "LayerNormalization" : "RMSNormalization", n.name,
                                 {total, operand(n, 2), Centres ? optional_operand(n, 3) : Value()},
                                 {{"epsilon", n.real("epsilon", 1e-12)}});
  return std::vector<Tensor>{y.tensor, {}, {}, total.tensor};
}

/// The angles of a cache [positions, angles], which turn twice as many elements of a head.
int64_t angle_count(const Tensor& cache) {
  check_rank("cos_cache", cache, 2);
  const int64_t angles = constant_extent("the last axis of cos_cache", cache.shape()[1]);
  check_range("the last axis of cos_cache", {angles}, 1);
  return angles;
}

/// A lone position is that of the first token.
Outputs convert_rotary_embedding(Node& n) {
  const Tensor& x = n.input(0);
  if (x.rank() != 4) check_rank("the input", x, 3);
  Value positions = operand(n, 1);
  if (positions.tensor.rank() < 2) {
    const Expr first = n.scalar(1);
    positions = {compute(n.name + ".positions", {x.shape()[x.rank() - 2]}, [&](const Expr& s) { return first + s; })};
  }
  int64_t heads = n.integer("num_heads", 0);
  if (heads == 0) heads = constant_extent("the last axis", x.shape().back()) / (2 * angle_count(n.input(2)));
  const std::vector operands = {n.operands[0], operand(n, 2), operand(n, 3), positions};
  return apply_operator(n, "RotaryEmbedding", n.name, operands, {{"num_heads", heads}}).tensor;
}

/// Causal attention that writes its keys and values into a cache, after those that each sample has there.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Node& n)
      : n_(&n), heads_(n.integer("num_heads", 0)), shared_heads_(n.integer("kv_num_heads", 0)) {
    check_range("num_heads and kv_num_heads", {heads_, shared_heads_}, 1);
    check_rank("the queries", n.input(queries), 3);
    batch_ = n.input(queries).shape()[0];
    tokens_ = n.input(queries).shape()[1];
    const int64_t width = constant_extent("the last axis", n.input(queries).shape()[2]);
    const int64_t count = is_packed() ? heads_ + 2 * shared_heads_ : heads_;
    if (width % count != 0) fail<DefinitionError>("{} heads must divide the {} elements of a token", count, width);
    size_ = width / count;

    n.scalar(total_length);
    length_ = n.known_extents(total_length)[0];
    check_type("seqlens_k", n.input(last_positions), i32);
    last_ = reshaped(n.name + ".last", n.input(last_positions), {batch_});
    // A first prompt starts at 0, even where it is padded and so ends early.
    starts_ = compute(n.name + ".starts", {batch_},
                      [&](const Expr& b) { return select(length_ == tokens_, 0, cast(i64, last_(b)) + 1 - tokens_); });
  }

  Outputs convert() const {
    Node& n = *n_;
    const Tensor q = turned(by_head(queries, 0, heads_));
    const Tensor k = cached(past_keys, turned(by_head(keys, heads_, shared_heads_)));
    const Tensor v = cached(past_values, by_head(values, heads_ + shared_heads_, shared_heads_));
    const Tensor ends = compute(n.name + ".ends", {batch_}, [&](const Expr& b) { return starts_(b) + tokens_; });
    Attributes attributes = {{"is_causal", int64_t{1}}};
    if (const int64_t window = n.integer("local_window_size", -1); window > 0)
      attributes["left_window_size"] = window - 1;
    if (n.real("scale", 0) == 0) attributes["scale"] = 1 / std::sqrt(size_);
    const std::vector<Value> operands = {{q}, {k}, {v}, {mask()}, {}, {}, {ends}};
    const Tensor y = apply_operator(n, "Attention", n.name + ".heads", operands, attributes).tensor;
    const auto joined = [&](const Expr& b, const Expr& s, const Expr& c) { return y(b, c / size_, s, c % size_); };
    return std::vector{compute(n.name, {batch_, tokens_, heads_ * size_}, joined), k, v};
  }

 private:
  enum Operand : uint8_t {
    queries,
    keys,
    values,
    past_keys,
    past_values,
    last_positions,
    total_length,
    cosines,
    sines,
    positions,
    bias
  };

  /// Whether the first operand holds the keys and the values too.
  bool is_packed() const { return !n_->given(keys) && !n_->given(values); }

  /// As [batch, heads, tokens, size]. `first` is the head at which it begins in a packed operand.
  Tensor by_head(Operand role, int64_t first, int64_t heads) const {
    const Tensor& x = n_->input(is_packed() ? queries : role);
    if (!is_packed()) check_shape(fmt::format("input {}", +role), x, {batch_, tokens_, heads * size_});
    return compute(fmt::format("{}.input{}", n_->name, +role), {batch_, heads, tokens_, size_},
                   [&](const Expr& b, const Expr& h, const Expr& s, const Expr& d) {
                     return x(b, s, tidy((h + (is_packed() ? first : 0)) * size_ + d));
                   });
  }

  Tensor turned(const Tensor& x) const {
    if (!n_->flag("do_rotary")) return x;
    const auto position = [&](const Expr& b, const Expr& s) { return starts_(b) + s; };
    const Value at = n_->given(positions) ? n_->operands[positions]
                                          : Value{compute(x.name() + ".positions", {batch_, tokens_}, position)};
    const Attributes attributes = {{"interleaved", n_->integer("rotary_interleaved", 0)},
                                   {"rotary_embedding_dim", 2 * angle_count(n_->input(cosines))}};
    return apply_operator(*n_, "RotaryEmbedding", x.name() + ".turned",
                          {{x}, operand(*n_, cosines), operand(*n_, sines), at}, attributes)
        .tensor;
  }

  /// The cache with `x` written into it, and zeros after that. It grows unless it has room.
  Tensor cached(Operand past, const Tensor& x) const {
    Shape shape = x.shape();
    shape[2] = 0;
    if (n_->given(past)) {
      check_rank("the cache", n_->input(past), 4);
      check_type("the cache", n_->input(past), x.type());
      shape[2] = n_->input(past).shape()[2];
      check_shape("the cache", n_->input(past), shape);
    }
    const bool has_past = shape[2].as_integer() != 0;
    shape[2] = canonical(max(shape[2], length_));
    const Expr zero = make_zero(x.type());
    return compute(fmt::format("{}.present{}", n_->name, +past), shape,
                   [&](const Expr& b, const Expr& h, const Expr& s, const Expr& d) {
                     const Expr token = s - starts_(b);
                     return select(token < 0, has_past ? n_->input(past)(b, h, s, d) : zero,
                                   select(token < tokens_, x(b, h, token, d), zero));
                   });
  }

  /// The bias, if there is one, with the padding hidden.
  Tensor mask() const {
    Shape shape = {batch_, 1, 1, length_};
    if (n_->given(bias)) {
      check_rank("attention_bias", n_->input(bias), 4);
      shape = broadcast_shape({batch_, 1, 1, 1}, n_->input(bias).shape());
    }
    return compute(n_->name + ".mask", shape, [&](const Indices& at) {
      Expr is_token = at[3] <= cast(i64, last_(at[0]));
      if (!n_->given(bias)) return is_token;
      const Tensor& terms = n_->input(bias);
      return select(is_token, terms(broadcast_index(terms.shape(), at)), lowest(terms.type()));
    });
  }

  Node* n_;
  int64_t heads_, shared_heads_, size_ = 0;
  Expr batch_, tokens_, length_;
  Tensor starts_, last_;  ///< the positions of each sample's first new token, and of its last that is not padding
};

}  // namespace

std::vector<Converter> fused_converters() {
  return {
      {"com.microsoft.BiasGelu", 2, {}, [](Node& n) { return biased_gelu(n, "none"); }},
      {"com.microsoft.FastGelu", 2, {}, [](Node& n) { return biased_gelu(n, "tanh"); }},
      {"com.microsoft.Gelu", 1, {}, [](Node& n) { return biased_gelu(n, "none"); }},
      {"com.microsoft.GroupQueryAttention",
       11,
       {"causal=1", "do_rotary", "kv_num_heads", "local_window_size", "num_heads", "qk_output=0", "rotary_interleaved",
        "scale", "smooth_softmax=0|-1", "softcap"},
       [](Node& n) { return GroupQueryAttention(n).convert(); }},
      {"com.microsoft.QuickGelu", 1, {"alpha"}, convert_quick_gelu},
      {"com.microsoft.RotaryEmbedding",
       4,
       {"interleaved", "is_packed_batching=0", "num_heads", "rotary_embedding_dim"},
       convert_rotary_embedding},
      {"com.microsoft.SkipLayerNormalization", 5, {"epsilon"}, convert_skip_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 4, {"epsilon"}, convert_skip_norm<false>},
  };
}

}  // namespace weft::importer
