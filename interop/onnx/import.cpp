#include <weft/interop/onnx.h>
#include <weft/interop/onnx/dimensions.h>
#include <weft/interop/onnx/node.h>
#include <weft/interop/onnx/problems.h>
#include <weft/interop/onnx/quantized.h>
#include <weft/interop/onnx/widening.h>
#include <weft/ir/definition.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>

#include <algorithm>
#include <set>

namespace weft {
namespace importer {
namespace {

/// The last opset whose changes the converters were checked against.
constexpr int64_t newest_opset = 29;

/// What stands in the way of the attribute, if anything.
std::optional<std::string> attribute_problem(const Converter& converter, const std::string& name,
                                             const Attribute& value) {
  for (const std::string_view known : converter.attributes) {
    if (known == name) return std::nullopt;
    if (!known.starts_with(name + "=")) continue;
    const std::string_view choices = known.substr(name.size() + 1);
    std::string word = "of another type";
    if (const auto* text = std::get_if<std::string>(&value)) word = *text;
    if (const auto* integer = std::get_if<int64_t>(&value)) word = std::to_string(*integer);
    if (word.find('|') == std::string::npos &&
        fmt::format("|{}|", choices).find("|" + word + "|") != std::string::npos) {
      return std::nullopt;
    }
    return fmt::format("{} {} is not supported, only {}", name, word, choices);
  }
  return fmt::format("attribute '{}' is not supported", name);
}

class Importer {
 public:
  Importer(const ModelFile& file, const OnnxOptions& options)
      : file_(file), dimensions_(file.inputs, options), warn_(options.warn) {
    for (size_t i = 0; i < file_.inputs.size(); ++i) {
      problems_.attempt({fmt::format("input '{}'", file_.inputs[i].name)},
                        [&] { declare(file_.inputs[i], i < options.inputs.size() ? &options.inputs[i] : nullptr); });
    }
    for (const auto& [name, buffer] : file_.initializers) values_[name] = {known_.weights(name, buffer), true};
    for (const auto& [name, packed] : file_.packed) values_[name] = unpacked(name, packed, known_);
    for (const auto& [name, type] : file_.unsupported) values_[name] = {};
    for (const FileValue& output : file_.outputs) ++readers_[output.name];
    count_readers(file_.nodes);
  }

  OnnxModel run() {
    if (file_.opset > newest_opset) {
      warn(fmt::format("the model has opset {}, and is read as opset {}, the newest that weft knows", file_.opset,
                       newest_opset));
    }
    Importer released = *this;
    import_graph();
    widening_.apply(model_.outputs, known_.shape_operands());
    if (!edition_.differs) {
      note_former(*this);
    } else if (!dimensions_.has_ranges() && released.import_as_released()) {
      note_former(released);
    }

    const auto widen_all = [&](std::vector<Tensor>& tensors) {
      for (Tensor& tensor : tensors) tensor = widening_(tensor);
    };
    widen_all(model_.outputs);
    for (OnnxLayer& layer : model_.layers) {
      widen_all(layer.inputs);
      widen_all(layer.outputs);
    }
    for (const Tensor& tensor : definitions_of(model_.outputs)) {
      if (tensor->kind != Definition::Kind::parameter) continue;
      model_.inputs.push_back(tensor);
      model_.parameters.push_back(known_.of(tensor));
    }
    return std::move(model_);
  }

 private:
  void warn(const std::string& message) const {
    if (warn_) warn_(message);
  }

  void count_readers(const std::vector<FileNode>& nodes) {
    for (const FileNode& node : nodes) {
      for (const std::string& name : node.inputs) ++readers_[name];
      for (const auto& [name, branch] : node.branches) count_readers(branch);
    }
  }

  void import_graph() {
    for (size_t i = 0; i < file_.nodes.size(); ++i) import_node(file_.nodes[i], i);
    if (file_.outputs.empty()) problems_.add({"the graph"}, "it has no outputs");
    for (const FileValue& output : file_.outputs)
      problems_.attempt({fmt::format("output '{}'", output.name)}, [&] { expose(output); });
    if (!problems_.empty()) fail("cannot import the model:{}", problems_.lines());
  }

  /// Returns false if the release refused the model, and so has stored nothing for it.
  bool import_as_released() {
    edition_.is_released = true;
    warn_ = {};
    try {
      import_graph();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  /// For every value and not just the outputs, since a program may have tuned a part of the model.
  void note_former(const Importer& released) const {
    const auto note = [&](const Tensor& tensor, const Tensor& former) {
      if (tensor.defined() && former.defined() && widening_(tensor) != former) widening_(tensor)->former = former;
    };
    for (const auto& [name, value] : values_) note(value.tensor, released.values_.at(name).tensor);
    for (size_t i = 0; i < model_.outputs.size(); ++i) note(model_.outputs[i], released.model_.outputs[i]);
  }

  void declare(const FileValue& input, const Buffer* given) {
    if (!values_.emplace(input.name, Value{}).second) fail("it is declared twice");
    if (!input.type) fail("type {} is not supported", file_.unsupported.at(input.name));
    const Shape shape = dimensions_.shape_of(input, given);
    const Tensor tensor = placeholder(input.name, *input.type, shape);
    if (given != nullptr && std::ranges::all_of(tensor.shape(), is_constant)) known_.add(tensor, *given);
    values_[input.name] = {tensor};
    model_.inputs.push_back(tensor);
  }

  /// All that can be found wrong with a node even when its inputs could not be imported.
  std::vector<std::string> problems_of(const FileNode& node, const Converter* converter) const {
    if (converter == nullptr) return {"the operator is not supported"};
    std::vector<std::string> problems = node.problems;
    for (const auto& [name, value] : node.attributes) {
      if (auto problem = attribute_problem(*converter, name, value)) problems.push_back(*problem);
    }
    if (node.inputs.size() > converter->most_inputs) {
      problems.push_back(
          fmt::format("it has {} inputs, but takes at most {}", node.inputs.size(), converter->most_inputs));
    }
    if (file_.opset < 1) problems.emplace_back("the model names no opset for ONNX's own operators");
    for (const std::string& name : std::set(node.inputs.begin(), node.inputs.end())) {
      if (const auto type = file_.unsupported.find(name); type != file_.unsupported.end()) {
        problems.push_back(fmt::format("type {} of '{}' is not supported", type->second, name));
      } else if (!name.empty() && !values_.contains(name)) {
        problems.push_back(fmt::format("nothing before it defines its input '{}'", name));
      }
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty() && values_.contains(name))
        problems.push_back(fmt::format("its output '{}' is defined twice", name));
    }
    return problems;
  }

  void import_node(const FileNode& node, size_t number) {
    const Place place{node.name.empty() ? fmt::format("node {}", number) : fmt::format("node '{}'", node.name),
                      node.op};
    const Converter* converter = converter_for(node.op);
    const std::vector<std::string> problems = problems_of(node, converter);
    for (const std::string& problem : problems) problems_.add(place, problem);
    const auto available = [&](const std::string& name) { return name.empty() || values_.at(name).tensor.defined(); };
    if (problems.empty() && std::ranges::all_of(node.inputs, available)) {
      problems_.attempt(
          place, [&] { convert(node, *converter, label_for(node, number)); }, [&] { return advice_for(node); });
    }
    // What could not be made stays undefined, and its readers are passed over.
    for (const std::string& name : node.outputs) values_.try_emplace(name);
  }

  std::string advice_for(const FileNode& node) const {
    std::vector<Tensor> operands;
    for (const std::string& name : node.inputs) {
      if (!name.empty() && dimensions_.has_ranges()) operands.push_back(values_.at(name).tensor);
    }
    return advice_on_ranges(operands);
  }

  std::string label_for(const FileNode& node, size_t number) {
    std::string label = node.name.empty() ? fmt::format("{}_{}", node.op, number) : node.name;
    std::ranges::replace_if(label, [](unsigned char c) { return c == '.' || c < ' ' || c > '~'; }, '_');
    while (!labels_.insert(label).second) label += fmt::format("_{}", number);
    return label;
  }

  void convert(const FileNode& file, const Converter& converter, const std::string& label) {
    size_t output_count = file.outputs.size();
    while (output_count > 0 && file.outputs[output_count - 1].empty()) --output_count;
    if (output_count == 0) fail("it has no outputs");
    Node node{AttributeReader(file.attributes), file, label, file_.opset, {}, output_count, known_, edition_};
    OnnxLayer layer{label, file.op};
    bool fixed = true;
    for (const std::string& name : file.inputs) {
      node.operands.push_back(name.empty() ? Value{{}, true} : values_.at(name));
      if (!node.operands.back().fixed) layer.inputs.push_back(node.operands.back().tensor);
      fixed = fixed && node.operands.back().fixed;
    }

    if (file.op == "If") return import_branch(node);
    const std::vector<Value> results = convert_values(converter, node);
    std::vector<Tensor> tensors;
    for (const Value& result : results) tensors.push_back(result.tensor);
    if (tensors.size() < output_count) fail("{} outputs are not supported, only {}", output_count, tensors.size());
    for (size_t i = 0; i < output_count; ++i) {
      const std::string& name = file.outputs[i];
      if (name.empty()) continue;
      const bool holds_sizes = !fixed && dimensions_.has_ranges() && is_size_arithmetic(tensors[i]);
      const Tensor tensor = fixed || holds_sizes ? known_.folded(tensors[i]) : tensors[i];
      if (file.op.starts_with("Cast") && tensors[i] != node.input(0)) widening_.keep_type(tensors[i]);
      if (fixed && tensor != tensors[i]) widening_.note_folded(tensor, tensors[i]);
      values_[name] = {tensor, fixed || tensor->table, readers_[name] == 1 ? node.refold : Refold(),
                       results[i].quantized, results[i].bits};
      if (!values_[name].fixed && !holds_sizes && std::ranges::count(layer.inputs, tensor) == 0)
        layer.outputs.push_back(tensor);
    }
    layer.flops = node.flops;
    layer.flops *= dimensions_.share_of_work(layer);
    if (!layer.outputs.empty()) record(std::move(layer));
  }

  void import_branch(const Node& node) {
    const std::vector<FileNode>& branch = chosen_branch(node);
    for (const Tensor& source : definitions_of({&node.input(0), 1})) {
      if (source->kind != Definition::Kind::placeholder) continue;
      warn(fmt::format("node '{}' (If) always takes the branch that the given value of input '{}' chooses", node.name,
                       source.name()));
    }
    for (const FileNode& inner : branch) import_node(inner, labels_.size());
  }

  void record(OnnxLayer layer) {
    // A layer that was built anew with this one folded in keeps its name, and gets the new result.
    for (OnnxLayer& earlier : model_.layers) {
      if (earlier.name != layer.outputs[0].name()) continue;
      earlier.op += "+" + layer.op;
      earlier.outputs = layer.outputs;
      return;
    }
    model_.layers.push_back(std::move(layer));
  }

  void expose(const FileValue& output) {
    if (!output.unsupported_type.empty()) fail("type {} is not supported", output.unsupported_type);
    const auto found = values_.find(output.name);
    if (found == values_.end()) fail("nothing defines it");
    Tensor tensor = found->second.tensor;
    if (!tensor.defined()) {
      if (problems_.empty()) fail("it is not a tensor of a supported type");
      return;
    }
    if (!agrees(output, tensor.type(), tensor.shape())) {
      const std::string difference = fmt::format("is declared as {}, but is {} {}", declaration(output),
                                                 name_of(tensor.type()), describe(tensor.shape()));
      if (output.type.value_or(tensor.type()) != tensor.type()) fail("it {}", difference);
      warn(fmt::format("output '{}' {}; the declared shape is ignored", output.name, difference));
    }
    // Each output of a kernel is a stage of its own.
    if (tensor->kind != Definition::Kind::computed || std::ranges::count(model_.outputs, tensor) > 0) {
      tensor = elementwise(output.name, {tensor}, [](const std::vector<Expr>& x) { return x[0]; });
    }
    model_.outputs.push_back(tensor);
  }

  const ModelFile& file_;
  Dimensions dimensions_;
  std::function<void(const std::string&)> warn_;
  Edition edition_;
  Widening widening_;
  KnownValues known_;
  std::map<std::string, Value> values_;
  std::map<std::string, int> readers_;
  std::set<std::string> labels_;
  Problems problems_;
  OnnxModel model_;
};

}  // namespace
}  // namespace importer

OnnxModel import_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
  const StandardFloats floats;
  try {
    const importer::ModelFile file = importer::read_model_file(path);
    return importer::Importer(file, options).run();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  } catch (const std::bad_alloc&) {
    fail_out_of_memory();
  }
}

}  // namespace weft
