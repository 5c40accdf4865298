#include <weft/interop/onnx/protos.h>
#include <weft/runtime/fail.h>

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <list>
#include <set>

namespace weft::importer {
namespace {

using onnx::AttributeProto;
using onnx::NodeProto;
using onnx::TensorProto;

constexpr size_t deepest_nesting = 100;
constexpr int64_t most_expanded_nodes = 100'000;
constexpr int64_t most_expanded_bytes = int64_t{1} << 27;
constexpr size_t least_name_bytes = 32;

// Fields that came after the version of ONNX's classes in Debian 12.
constexpr int node_overload = 8, function_defaults = 11, function_overload = 13;

/// The values of a string or message field, whether or not the classes know it.
std::vector<std::string> field_of(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(message.SerializeAsString())) fail("a function or its call is damaged");
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() != number || field.type() != field.TYPE_LENGTH_DELIMITED) continue;
    values.emplace_back(field.length_delimited());
  }
  return values;
}

std::string operator_name(const std::string& domain, const std::string& name) {
  return is_default_domain(domain) ? name : domain + "." + name;
}

struct Function {
  onnx::FunctionProto* proto;
  std::list<AttributeProto> defaults = {};
  bool is_open = false;  ///< a call of it is being replaced
};

struct Scope;

/// An attribute, and the scope in which it was written.
struct Argument {
  AttributeProto* proto;
  const Scope* scope;
};

using Arguments = std::map<std::string, Argument>;

/// The main graph, one call of a function, or a branch. The names that the last two define become unique in the model.
struct Scope {
  const Scope* outer = nullptr;  ///< of a branch, which sees its names
  std::string path = {};         ///< of the names of its nodes
  std::string suffix = {};       ///< of the names of its values
  const Arguments* arguments = nullptr;
  std::map<std::string, std::string> names = {};

  std::string resolve(const std::string& name) const {
    if (name.empty()) return name;
    if (const auto found = names.find(name); found != names.end()) return found->second;
    return outer != nullptr ? outer->resolve(name) : name + suffix;
  }

  std::string define(const std::string& name) {
    return name.empty() || suffix.empty() ? name : names.try_emplace(name, name + suffix).first->second;
  }
};

class GraphReader {
 public:
  GraphReader(onnx::ModelProto& proto, const std::filesystem::path& source, ModelFile& model)
      : source_(source), model_(model) {
    for (onnx::FunctionProto& function : *proto.mutable_functions()) {
      const std::string name = operator_name(function.domain(), function.name());
      const auto [entry, is_new] = functions_[name].emplace(field_of(function, function_overload), Function{&function});
      if (!is_new) fail("two functions are called '{}'", name);
      for (const std::string& bytes : field_of(function, function_defaults)) {
        if (!entry->second.defaults.emplace_back().ParseFromString(bytes)) fail("function '{}' is damaged", name);
      }
      for (const auto& opset : function.opset_import()) {
        if (model.opset == 0 && is_default_domain(opset.domain())) model.opset = opset.version();
      }
    }
  }

  void read(onnx::GraphProto& graph) {
    Scope scope;
    add_initializers(graph, scope);
    add_nodes(*graph.mutable_node(), scope, model_.nodes);
  }

 private:
  using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

  /// Several calls of a function share its tensors.
  template <class Take>
  auto once(std::map<const TensorProto*, std::invoke_result_t<Take>>& taken, const TensorProto& proto, Take take) {
    return taken.contains(&proto) ? taken.at(&proto) : taken.emplace(&proto, take()).first->second;
  }

  Buffer buffer_of(TensorProto& proto) {
    return once(buffers_, proto, [&] { return take_tensor(proto, source_); });
  }

  void add_initializers(onnx::GraphProto& graph, Scope& scope) {
    for (TensorProto& tensor : *graph.mutable_initializer()) {
      const std::string name = scope.define(tensor.name());
      charge(1, name.size());
      if (model_.initializers.contains(name) || model_.packed.contains(name)) {
        fail("two initializers are called '{}'", tensor.name());
      }
      const auto type = packed_type(tensor.data_type());
      if (type || packed_.contains(&tensor)) {
        model_.packed.emplace(name, once(packed_, tensor, [&] { return take_packed(tensor, *type, source_); }));
      } else if (element_type(tensor.data_type())) {
        model_.initializers.emplace(name, buffer_of(tensor));
      } else {
        model_.unsupported[name] = type_name(tensor.data_type());
      }
    }
    for (const auto& sparse : graph.sparse_initializer()) {
      model_.unsupported[scope.define(sparse.values().name())] = "sparse tensor";
    }
  }

  /// Counts what calls add to the model.
  void charge(int64_t nodes, size_t bytes) {
    if (calls_.empty()) return;
    expanded_nodes_ += nodes;
    expanded_bytes_ += static_cast<int64_t>(bytes);
    if (expanded_nodes_ > most_expanded_nodes || expanded_bytes_ > most_expanded_bytes) {
      fail("with function '{}', its calls expand past the limit of {} nodes or {} MiB of names and attributes",
           calls_.front(), most_expanded_nodes, most_expanded_bytes >> 20);
    }
  }

  void add_nodes(Nodes& protos, Scope& scope, std::vector<FileNode>& nodes) {
    if (++depth_ > deepest_nesting) fail("its functions and branches nest past the limit of {}", deepest_nesting);
    for (int number = 0; NodeProto & proto : protos) {
      FileNode node{.name = proto.name(), .op = operator_name(proto.domain(), proto.op_type())};
      // Where nodes are inserted, a place in the list would no longer lead to the one in the file.
      if (node.name.empty() && (depth_ > 1 || !functions_.empty()))
        node.name = fmt::format("{}_{}", proto.op_type(), number);
      ++number;
      node.name = scope.path + node.name;
      charge(1, node.name.size() + node.op.size());
      const auto add_name = [&](std::vector<std::string>& names, std::string name) {
        charge(0, least_name_bytes + name.size());
        names.push_back(std::move(name));
      };
      for (const std::string& name : proto.input()) add_name(node.inputs, scope.resolve(name));
      for (const std::string& name : proto.output()) add_name(node.outputs, scope.define(name));
      const Arguments arguments = arguments_of(proto, scope, node);
      if (Function* function = function_for(proto, node.op); function != nullptr) {
        if (!node.problems.empty()) fail("node '{}' ({}): {}", node.name, node.op, node.problems[0]);
        add_call(*function, node, arguments, nodes);
        continue;
      }
      for (const auto& [name, argument] : arguments) node.attributes[name] = attribute_of(name, argument, node);
      nodes.push_back(std::move(node));
    }
    --depth_;
  }

  /// One that refers to an attribute which the call left out is left out too.
  Arguments arguments_of(NodeProto& proto, const Scope& scope, FileNode& node) {
    Arguments arguments;
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      const std::string& reference = attribute.ref_attr_name();
      charge(0, sizeof(Attribute) + attribute.name().size() + reference.size());
      if (!reference.empty() && scope.arguments == nullptr) {
        node.problems.push_back(fmt::format("attribute '{}' is a reference outside a function", attribute.name()));
      }
      if (!reference.empty() && (scope.arguments == nullptr || !scope.arguments->contains(reference))) continue;
      const Argument argument = reference.empty() ? Argument{&attribute, &scope} : scope.arguments->at(reference);
      if (!arguments.emplace(attribute.name(), argument).second) {
        node.problems.push_back(fmt::format("attribute '{}' is given twice", attribute.name()));
      }
    }
    return arguments;
  }

  Function* function_for(const NodeProto& proto, const std::string& op) {
    const auto overloads = functions_.find(op);
    if (overloads == functions_.end()) return nullptr;
    const auto [known, is_new] = overloads_.try_emplace(&proto);
    if (is_new) known->second = field_of(proto, node_overload);
    const auto found = overloads->second.find(known->second);
    return found == overloads->second.end() ? nullptr : &found->second;
  }

  Scope inner_scope(const std::string& path) { return {.path = path + "/", .suffix = fmt::format("#{}", ++scopes_)}; }

  /// Adds a body whose `results` are the outputs of `node`.
  void add_body(Nodes& body, const std::vector<std::string>& results, Scope& scope, const FileNode& node,
                std::vector<FileNode>& nodes) {
    std::set<std::string_view> made;
    for (const NodeProto& proto : body) made.insert(proto.output().begin(), proto.output().end());
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty() && made.contains(results[i])) scope.names.try_emplace(results[i], node.outputs[i]);
    }
    add_nodes(body, scope, nodes);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string result = scope.resolve(results[i]);
      if (node.outputs[i].empty() || result == node.outputs[i]) continue;
      charge(1, result.size() + scope.path.size());
      nodes.push_back({fmt::format("{}output{}", scope.path, i), "Identity", {result}, {node.outputs[i]}});
    }
  }

  void add_call(Function& function, const FileNode& call, Arguments arguments, std::vector<FileNode>& nodes) {
    onnx::FunctionProto& proto = *function.proto;
    if (function.is_open) fail("function '{}' calls itself, from node '{}'", call.op, call.name);
    if (std::ssize(call.inputs) > proto.input_size() || std::ssize(call.outputs) > proto.output_size()) {
      fail("node '{}' has {} inputs and {} outputs, but function '{}' has {} and {}", call.name, call.inputs.size(),
           call.outputs.size(), call.op, proto.input_size(), proto.output_size());
    }
    function.is_open = true;
    calls_.push_back(call.op);
    const auto charge_name = [&](const std::string& name) { charge(0, least_name_bytes + name.size()); };
    std::ranges::for_each(proto.input(), charge_name);
    std::ranges::for_each(proto.output(), charge_name);
    Scope scope = inner_scope(call.name);
    for (AttributeProto& fallback : function.defaults) {
      charge_name(fallback.name());
      arguments.try_emplace(fallback.name(), &fallback, &scope);
    }
    scope.arguments = &arguments;
    for (size_t i = 0; const std::string& name : proto.input()) {
      scope.names[name] = i < call.inputs.size() ? call.inputs[i] : "";
      ++i;
    }
    add_body(*proto.mutable_node(), {proto.output().begin(), proto.output().end()}, scope, call, nodes);
    calls_.pop_back();
    function.is_open = false;
  }

  void add_branch(const std::string& name, const Argument& argument, FileNode& node) {
    onnx::GraphProto& graph = *argument.proto->mutable_g();
    if (graph.output_size() != std::ssize(node.outputs)) {
      node.problems.push_back(
          fmt::format("it has {} outputs, but {} has {}", node.outputs.size(), name, graph.output_size()));
      return;
    }
    Scope scope = inner_scope(node.name.empty() ? "If" : node.name);
    scope.outer = argument.scope;
    scope.arguments = argument.scope->arguments;
    add_initializers(graph, scope);
    std::vector<std::string> results;
    for (const auto& output : graph.output()) results.push_back(output.name());
    add_body(*graph.mutable_node(), results, scope, node, node.branches[name]);
  }

  Attribute attribute_of(const std::string& name, const Argument& argument, FileNode& node) {
    AttributeProto& proto = *argument.proto;
    const auto check_type = [&](int64_t number) {
      if (element_type(number)) return true;
      node.problems.push_back(fmt::format("type {} in attribute '{}' is not supported", type_name(number), name));
      return false;
    };
    if (!proto.has_t() && !proto.has_g()) charge(0, proto.ByteSizeLong() * sizeof(int64_t));
    switch (proto.type()) {
      case AttributeProto::INT:
        if (names_a_type(name) && proto.i() != 0 && !(node.op == "QuantizeLinear" && packed_type(proto.i()))) {
          check_type(proto.i());
        }
        return proto.i();
      case AttributeProto::FLOAT:
        return proto.f();
      case AttributeProto::STRING:
        return proto.s();
      case AttributeProto::INTS:
        return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::TENSOR:
        if (check_type(proto.t().data_type())) node.tensor = buffer_of(*proto.mutable_t());
        return "";
      default:
        break;
    }
    if (proto.type() == AttributeProto::STRINGS && name == "activations") {
      return fmt::format("{}", fmt::join(proto.strings(), ","));
    }
    if (proto.type() == AttributeProto::GRAPH && node.op == "If") {
      add_branch(name, argument, node);
    } else {
      node.problems.push_back(fmt::format("attribute '{}' of type {} is not supported", name,
                                          AttributeProto::AttributeType_Name(proto.type())));
    }
    return "";
  }

  static bool names_a_type(const std::string& attribute) {
    return attribute == "to" || attribute == "dtype" || attribute == "output_dtype" || attribute == "output_datatype";
  }

  using Overload = std::vector<std::string>;

  const std::filesystem::path& source_;
  ModelFile& model_;
  std::map<std::string, std::map<Overload, Function>> functions_;
  std::map<const NodeProto*, Overload> overloads_;
  std::map<const TensorProto*, Buffer> buffers_;
  std::map<const TensorProto*, PackedTensor> packed_;
  std::vector<std::string> calls_;  ///< the open ones, outermost first
  size_t depth_ = 0;
  int64_t scopes_ = 0;
  int64_t expanded_nodes_ = 0;
  int64_t expanded_bytes_ = 0;
};

}  // namespace

void take_graph(onnx::ModelProto& proto, const std::filesystem::path& source, ModelFile& model) {
  GraphReader(proto, source, model).read(*proto.mutable_graph());
}

}  // namespace weft::importer
