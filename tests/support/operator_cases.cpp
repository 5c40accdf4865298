#include "operator_cases.h"

#include <weft/runtime/error.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <random>

#include "engines.h"

namespace weft::testing {
namespace {

using List = std::vector<int64_t>;

Buffer buffer_from(DType type, const nlohmann::json& shape, const nlohmann::json& data) {
  std::vector<double> values;
  for (const auto& value : data)
    values.push_back(value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>());
  return Buffer::of(type, shape.get<List>(), values);
}

/// Draws calls, some of which are invalid.
class Drawer {
 public:
  explicit Drawer(uint64_t seed) : random_(seed) {}

  OperatorCall draw(const std::string& op) {
    call_ = {.op = op, .inputs = {}, .layout = chance() ? Layout::channels_first : Layout::channels_last};
    type_ = one_of<DType>({f32, f32, f32, f64, f16, bf16});
    rank_ = op.find('.') != std::string::npos ? 2 : one_of<int64_t>({1, 2, 2, 3});
    if (op == "MatMul") {
      matmul();
    } else if (op.ends_with("Pool")) {
      pool();
    } else if (op == "Col2Im" || op == "im2col") {
      blocks();
    } else {
      convolution();
    }
    return call_;
  }

 private:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool chance() { return between(0, 1) == 1; }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  List list(int64_t count, int64_t low, int64_t high) {
    List values(count);
    for (int64_t& value : values) value = between(low, high);
    return values;
  }

  /// The last axis is long enough, at times, for a vector and a tail.
  List image() {
    List extents = list(rank_, 1, rank_ == 3 ? 4 : 6);
    if (chance()) extents.back() += between(0, 18);
    return extents;
  }

  void add(const List& shape) {
    const Shape extents(shape.begin(), shape.end());
    call_.inputs.push_back(call_.inputs.empty() ? placeholder("x", type_, extents) : parameter("w", type_, extents));
  }

  void add_activation(int64_t channels, List shape) {
    shape.insert(call_.layout == Layout::channels_first ? shape.begin() : shape.end(), channels);
    shape.insert(shape.begin(), between(1, 2));
    add(shape);
  }

  void window(bool automatic_pads) {
    call_.attrs["strides"] = list(rank_, 1, 3);
    call_.attrs["dilations"] = list(rank_, 1, between(1, 2));
    if (automatic_pads && chance()) {
      call_.attrs["auto_pad"] = one_of<std::string>({"VALID", "SAME_UPPER", "SAME_LOWER"});
    } else {
      call_.attrs["pads"] = list(2 * rank_, 0, 2);
    }
  }

  void matmul() {
    if (between(0, 4) == 0) type_ = one_of<DType>({i32, i64});
    const int64_t inner = between(0, 20);
    const List batch = list(2, 1, 3);
    for (const bool left : {true, false}) {
      List shape = {chance() ? batch[0] : 1, chance() ? batch[1] : 1, between(1, 20)};
      shape.insert(left ? shape.end() : shape.end() - 1, inner);
      const int64_t rank = between(1, 4);
      add(rank == 1 ? List{inner} : List(shape.end() - rank, shape.end()));
    }
  }

  void pool() {
    if (call_.op.ends_with("MaxPool") && between(0, 3) == 0) type_ = one_of<DType>({i8, u8});
    const int64_t channels = one_of<int64_t>({1, 2, 3, 19});
    add_activation(channels, image());
    if (call_.op.starts_with("Global")) return;
    window(true);
    call_.attrs["kernel_shape"] = list(rank_, 1, rank_ == 3 ? 3 : 5);
    call_.attrs["ceil_mode"] = between(0, 1);
    call_.attrs[call_.op == "MaxPool" ? "storage_order" : "count_include_pad"] = between(0, 1);
    if (call_.op == "MaxPool") call_.outputs = static_cast<int>(between(1, 2));
  }

  void blocks() {
    if (between(0, 4) == 0) type_ = i32;
    window(false);
    const List block = list(rank_, 1, 3);
    const List extents = image();
    call_.attrs["block_shape"] = block;
    if (call_.op == "im2col") return add_activation(between(1, 3), extents);
    call_.attrs["image_shape"] = extents;
    const auto at = [&](const char* name, int64_t i) { return std::get<List>(call_.attrs[name])[i]; };
    int64_t rows = between(1, 3);
    int64_t columns = 1;
    for (int64_t i = 0; i < rank_; ++i) {
      const int64_t slack =
          extents[i] + at("pads", i) + at("pads", rank_ + i) - (block[i] - 1) * at("dilations", i) - 1;
      rows *= block[i];
      columns *= std::max<int64_t>(slack, 0) / at("strides", i) + 1;
    }
    add_activation(rows, {columns});
  }

  void convolution() {
    const std::string& op = call_.op;
    if (op == "ConvInteger") type_ = one_of<DType>({i8, u8});
    const int64_t groups = one_of<int64_t>({1, 1, 2, 3});
    const int64_t inputs = op.starts_with("paddle.depthwise") ? 1 : between(1, 3);
    const int64_t outputs = one_of<int64_t>({1, 2, 3, groups == 1 ? 18 : 1});
    add_activation(groups * inputs, image());
    List weights = list(rank_, 1, rank_ == 3 ? 2 : 4);
    const List channels = op.ends_with("ranspose") ? List{groups * inputs, outputs} : List{groups * outputs, inputs};
    weights.insert(weights.begin(), channels.begin(), channels.end());
    add(weights);

    call_.attrs[op.starts_with("Conv") ? "group" : "groups"] = groups;
    if (op.starts_with("tvm")) return tvm_attributes();
    if (op.starts_with("paddle")) return paddle_attributes();
    window(true);
    if (op == "ConvInteger") add({});
    if (chance()) add({groups * outputs});
    if (op != "ConvTranspose") return;
    if (chance()) call_.attrs["output_padding"] = list(rank_, 0, 1);
    if (between(0, 3) == 0) call_.attrs["output_shape"] = list(rank_, 1, 9);
  }

  void tvm_attributes() {
    call_.attrs["stride"] = list(between(1, 2), 1, 3);
    call_.attrs["dilation"] = list(between(1, 2), 1, 2);
    call_.attrs["padding"] = one_of<Attribute>({"SAME", "VALID", list(1, 0, 2), list(2, 0, 2), list(4, 0, 2)});
  }

  void paddle_attributes() {
    call_.attrs["strides"] = list(2, 1, 3);
    call_.attrs["dilations"] = list(2, 1, 2);
    call_.attrs["paddings"] = list(one_of<int64_t>({1, 2, 4}), 0, 2);
    call_.attrs["padding_algorithm"] = one_of<std::string>({"EXPLICIT", "SAME", "VALID"});
    call_.attrs["precision"] = one_of<std::string>({"float", "float", "int16", "int31"});
    if (chance()) call_.attrs["output_padding"] = list(2, 0, 1);
  }

  std::mt19937_64 random_;
  OperatorCall call_;
  DType type_ = f32;
  int64_t rank_ = 2;
};

}  // namespace

::testing::AssertionResult OperatorCase::is_answered_by(const std::vector<Buffer>& outputs) const {
  if (outputs.size() != expected.size()) return ::testing::AssertionFailure() << outputs.size() << " outputs";
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DType type = i == 0 ? inputs[0].type() : i64;
    const Buffer wanted(type, expected[i].shape());
    for (int64_t at = 0; at < wanted.size(); ++at) wanted.set(at, expected[i].get(at));
    if (auto result = matches(outputs[i], wanted, type == f16 ? 1e-3 : 1e-6); !result) return result;
  }
  return ::testing::AssertionSuccess();
}

std::vector<OperatorCase> read_operator_cases(const std::string& file) {
  std::vector<OperatorCase> cases;
  for (const WorkloadLine& line : read_workloads(std::filesystem::path(WEFT_SOURCE_DIR "/tests/ops/cases") / file)) {
    const nlohmann::json object = nlohmann::json::parse(line.text);
    OperatorCase& added = cases.emplace_back(OperatorCase{line});
    if (object.contains("error")) {
      added.error = object["error"].get<std::string>();
      continue;
    }
    const DType type = parse_dtype(object.value("dtype", "float32"));
    for (const auto& data : object["data"])
      added.inputs.push_back(buffer_from(type, object["inputs"][added.inputs.size()], data));
    for (const auto& output : object["expect"])
      added.expected.push_back(buffer_from(f64, output["shape"], output["data"]));
  }
  return cases;
}

uint64_t first_seed(const std::string& op) { return 1000 * GTEST_FLAG_GET(random_seed) + 16 * op.size(); }

RandomOperator random_operator(const std::string& op, uint64_t seed) {
  Drawer drawer(seed);
  for (int attempt = 1;; ++attempt) {
    RandomOperator drawn{drawer.draw(op)};
    try {
      drawn.outputs = call_operator(drawn.call).outputs;
    } catch (const DefinitionError& error) {
      // The only refusals that the draws may provoke.
      const std::string_view message = error.what();
      const auto mentions = [&](std::string_view cause) { return message.find(cause) != std::string_view::npos; };
      if (attempt < 100 && (mentions("no window fits") || mentions("leave nothing") || mentions("output_padding")))
        continue;
      throw;
    }
    for (const Tensor& input : drawn.call.inputs)
      drawn.data.push_back(small_integers(input, 4 * seed + drawn.data.size()));
    return drawn;
  }
}

}  // namespace weft::testing
