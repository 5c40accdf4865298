// An encoded image is the length of its outline, the outline in MessagePack, and then its tables and its objects.

#include <weft/compiler/image.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/fail.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace weft {
namespace {

using Json = nlohmann::json;

enum class Tag : uint8_t { integer, real, variable, operation, affine };

/// Lists the distinct nodes of expressions over sizes, arguments first, as [tag, type, arguments, payload...].
class NodeWriter {
 public:
  explicit NodeWriter(std::span<const Expr> variables) : variables_(variables) {}

  const Json& nodes() const { return nodes_; }

  /// The place of the expression in the list, or -1 if it is undefined.
  int add(const Expr& expr) {
    if (!expr.defined()) return -1;
    if (const auto known = places_.find(expr); known != places_.end()) return known->second;
    nodes_.push_back(row_of(expr, add(expr->args)));
    return places_[expr] = static_cast<int>(nodes_.size()) - 1;
  }

  std::vector<int> add(const std::vector<Expr>& exprs) {
    std::vector<int> places;
    for (const Expr& expr : exprs) places.push_back(add(expr));
    return places;
  }

 private:
  Json row_of(const Expr& expr, const std::vector<int>& args) const {
    const auto row = [&](Tag tag, const auto&... payload) { return Json::array({tag, expr->type, args, payload...}); };
    if (const auto* integer = as<Integer>(expr)) return row(Tag::integer, integer->value);
    if (const auto* real = as<Real>(expr)) return row(Tag::real, real->value);
    if (const auto* operation = as<Operation>(expr)) return row(Tag::operation, operation->op);
    if (const auto* affine = as<Affine>(expr)) return row(Tag::affine, affine->coefficients, affine->constant);
    const auto variable = std::ranges::find_if(variables_, [&](const Expr& known) { return known.same_as(expr); });
    if (variable == variables_.end()) fail<InternalError>("an image's memory depends on more than its inputs' sizes");
    return row(Tag::variable, variable - variables_.begin());
  }

  std::span<const Expr> variables_;
  ExprMap<int> places_;
  Json nodes_ = Json::array();
};

class NodeReader {
 public:
  NodeReader(const Json& rows, std::span<const Expr> variables) {
    for (const Json& row : rows) {
      const auto tag = row.at(0).get<Tag>();
      nodes_.push_back(tag == Tag::variable ? variables[row.at(3).get<size_t>()]
                                            : make_node(kind_of(tag, row), all(row.at(2)), row.at(1).get<DType>()));
    }
  }

  Expr one(const Json& place) const { return place.get<int>() < 0 ? Expr() : nodes_.at(place.get<size_t>()); }

  std::vector<Expr> all(const Json& places) const {
    std::vector<Expr> exprs;
    for (const Json& place : places) exprs.push_back(one(place));
    return exprs;
  }

 private:
  static NodeKind kind_of(Tag tag, const Json& row) {
    if (tag == Tag::integer) return Integer{row.at(3).get<int64_t>()};
    if (tag == Tag::real) return Real{row.at(3).get<double>()};
    if (tag == Tag::operation) return Operation{row.at(3).get<Op>()};
    return Affine{row.at(3).get<std::vector<int64_t>>(), row.at(4).get<int64_t>()};
  }

  std::vector<Expr> nodes_;
};

Json outline_of(const Image::Phase& phase, NodeWriter& nodes) {
  Json calls = Json::array();
  for (const auto& [name, function, slots, stages, blocks, threads, may_fail] : phase.calls)
    calls.push_back(Json::array({name, function, slots, stages, nodes.add(blocks), threads, may_fail}));
  return Json::array({std::move(calls), nodes.add(phase.scratch_bytes), nodes.add(phase.worker_bytes)});
}

Image::Phase phase_from(const Json& outline, const NodeReader& nodes) {
  Image::Phase phase{{}, nodes.one(outline.at(1)), nodes.one(outline.at(2))};
  for (const Json& call : outline.at(0)) {
    phase.calls.push_back({call.at(0).get<std::string>(), call.at(1).get<int>(), call.at(2).get<std::vector<int>>(),
                           call.at(3).get<std::vector<int>>(), nodes.one(call.at(4)), call.at(5).get<int>(),
                           call.at(6).get<bool>()});
  }
  return phase;
}

}  // namespace

std::string encode(const Image& image, std::span<const Expr> variables) {
  NodeWriter nodes(variables);
  Json outline = {{"arguments", image.arguments},        {"bind", outline_of(image.bind, nodes)},
                  {"run", outline_of(image.run, nodes)}, {"packed_bytes", image.packed_bytes},
                  {"failures", image.failures},          {"sizes", nodes.add(image.sizes)}};
  Json &slots = outline["slots"], &shapes = outline["shapes"], &objects = outline["objects"],
       &functions = outline["functions"];
  std::string blocks;
  for (const auto& [scope, offset, table, name, type, size] : image.slots) {
    slots.push_back(Json::array({scope, nodes.add(offset), name, table ? table->type() : type, nodes.add(size)}));
    if (table) slots.back().push_back(table->shape());
    if (table) blocks.append(static_cast<const char*>(table->data()), table->bytes());
  }
  for (const auto& [name, shape] : image.variable_shapes) shapes.push_back(Json::array({name, nodes.add(shape)}));
  for (const std::string& object : image.code.objects) {
    objects.push_back(object.size());
    blocks += object;
  }
  for (const auto& [name, object, symbol] : image.code.functions)
    functions.push_back(Json::array({name, object, symbol}));
  outline["nodes"] = nodes.nodes();

  std::string bytes(sizeof(uint64_t), 0);
  Json::to_msgpack(outline, bytes);
  const uint64_t length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes + blocks;
}

Image decode_image(std::string_view bytes, std::span<const Expr> variables) {
  const auto take = [&](size_t count) { return std::exchange(bytes, bytes.substr(count)).substr(0, count); };
  uint64_t length = 0;
  std::ranges::copy(take(sizeof length), reinterpret_cast<char*>(&length));
  const Json outline = Json::from_msgpack(take(length));
  const NodeReader nodes(outline.at("nodes"), variables);
  Image image{.arguments = outline.at("arguments").get<std::vector<int>>(),
              .bind = phase_from(outline.at("bind"), nodes),
              .run = phase_from(outline.at("run"), nodes),
              .packed_bytes = outline.at("packed_bytes").get<int64_t>(),
              .sizes = nodes.all(outline.at("sizes")),
              .failures = outline.at("failures").get<std::vector<std::string>>()};
  for (const Json& row : outline.at("slots")) {
    Image::Slot& slot = image.slots.emplace_back(Image::Slot{row.at(0).get<Storage::Scope>(),
                                                             nodes.one(row.at(1)),
                                                             {},
                                                             row.at(2).get<std::string>(),
                                                             row.at(3).get<DType>(),
                                                             nodes.one(row.at(4))});
    if (row.size() == 5) continue;
    const Buffer& table = slot.table.emplace(slot.type, row.at(5).get<std::vector<int64_t>>());
    std::ranges::copy(take(table.bytes()), static_cast<char*>(table.data()));
  }
  for (const Json& row : outline.at("shapes"))
    image.variable_shapes.emplace_back(row.at(0).get<std::string>(), nodes.all(row.at(1)));
  for (const Json& size : outline.at("objects")) image.code.objects.emplace_back(take(size.get<size_t>()));
  for (const Json& row : outline.at("functions"))
    image.code.functions.push_back({row.at(0).get<std::string>(), row.at(1).get<int>(), row.at(2).get<std::string>()});
  return image;
}

}  // namespace weft
