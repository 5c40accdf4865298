#include <weft/interop/onnx.h>
#include <weft/interop/onnx/protos.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>
#include <weft/runtime/lfs_pointer.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <system_error>

namespace weft {
namespace importer {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX stores raw data little-endian");

/// Git LFS keeps its pointers under 1,024 bytes.
bool is_lfs_pointer(const fs::path& path) {
  std::error_code error;
  return fs::file_size(path, error) < 1024 && read_file(path).starts_with(lfs_pointer::opening);
}

void parse(const fs::path& path, google::protobuf::MessageLite& message, std::string_view what) {
  if (is_lfs_pointer(path)) fail("it is {}", lfs_pointer::description);
  std::ifstream file(path, std::ios::binary);
  const bool parsed = file && message.ParseFromIstream(&file);
  if (!file.is_open() || file.bad()) fail("cannot be read: {}", std::generic_category().message(errno));
  if (!parsed) fail("not {}, or one that is cut short or damaged", what);
}

int64_t byte_count(std::string_view key, const std::string& text) {
  int64_t value = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) {
    fail("its external data has the {} '{}'", key, text);
  }
  return value;
}

/// Links are resolved first, so that none leads out of the model's folder. If the model is a link itself, as in a
/// Hugging Face cache, the folder of its target counts too.
fs::path external_path(const std::string& location, const fs::path& source) {
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(source).parent_path(), error);
  const fs::path resolved = fs::is_regular_file(source, error) ? fs::canonical(source, error).parent_path() : folder;
  const fs::path path =
      fs::weakly_canonical((fs::exists(folder / location, error) ? folder : resolved) / location, error);
  const auto lies_in = [&](const fs::path& root) {
    return !root.empty() && std::ranges::mismatch(root, path).in1 == root.end();
  };
  if (error || fs::path(location).is_absolute() || !(lies_in(folder) || lies_in(resolved))) {
    fail("its external data '{}' must lie within the model's folder", location);
  }
  if (is_lfs_pointer(path)) fail("its external data '{}' is {}", location, lfs_pointer::description);
  return path;
}

Buffer read_external(const TensorProto& proto, DType type, const std::vector<int64_t>& shape, int64_t bytes,
                     const fs::path& source) {
  std::string location;
  int64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count(entry.key(), entry.value());
    if (entry.key() == "length" && byte_count(entry.key(), entry.value()) != bytes) {
      fail("its shape {} takes {} bytes, but its external data has {}", describe(shape), bytes, entry.value());
    }
  }
  const fs::path path = external_path(location, source);
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error) fail("cannot read its external data '{}': {}", location, error.message());
  if (offset > size || bytes > size - offset) {
    fail("it needs {} bytes at offset {} of '{}', which has only {}", bytes, offset, location, size);
  }
  Buffer buffer(type, shape);
  std::ifstream file(path, std::ios::binary);
  if (!file.seekg(offset).read(static_cast<char*>(buffer.data()), bytes)) {
    fail("cannot read its external data '{}': {}", location, std::generic_category().message(errno));
  }
  return buffer;
}

/// A repeated field's items may be wider than the elements, which are then their low bytes.
template <class Field>
Buffer read_field(const Field& field, DType type, const std::vector<int64_t>& shape, int64_t count) {
  if (field.size() != count)
    fail("its shape {} has {} elements, but it holds {}", describe(shape), count, field.size());
  Buffer buffer(type, shape);
  auto* to = static_cast<char*>(buffer.data());
  for (const auto& item : field) to = std::copy_n(reinterpret_cast<const char*>(&item), byte_size(type), to);
  return buffer;
}

FileValue value_from(const onnx::ValueInfoProto& proto) {
  const auto& tensor = proto.type().tensor_type();
  FileValue value{proto.name(), element_type(tensor.elem_type()), {}};
  if (!tensor.has_shape()) return value;
  auto& shape = value.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Some exporters write -1 for an unknown extent.
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
      shape.emplace_back(dimension.dim_value());
    } else {
      const std::string& name = dimension.dim_param();
      shape.emplace_back(name.empty() || name == "?" ? fmt::format("{}.{}", proto.name(), shape.size()) : name);
    }
  }
  return value;
}

}  // namespace

std::string type_name(int64_t number) {
  // Types that came after the version of ONNX's classes in Debian 12.
  constexpr std::array newer = {"FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ",
                                "UINT4",        "INT4",           "FLOAT4E2M1", "FLOAT8E8M0",
                                "UINT2",        "INT2",           "FLOAT6E2M3", "FLOAT6E3M2"};
  if (number >= 0 && number <= TensorProto::BFLOAT16) return TensorProto::DataType_Name(static_cast<int>(number));
  if (number > TensorProto::BFLOAT16 && number - TensorProto::BFLOAT16 <= std::ssize(newer)) {
    return newer[number - TensorProto::BFLOAT16 - 1];
  }
  return fmt::format("number {}", number);
}

Buffer take_tensor(TensorProto& proto, const fs::path& source) {
  try {
    const auto type = element_type(proto.data_type());
    if (!type) fail("its type {} is not supported", type_name(proto.data_type()));
    const std::vector<int64_t> shape(proto.dims().begin(), proto.dims().end());
    const int64_t count = *element_count(checked_shape({shape.begin(), shape.end()}, "it")).as_integer();
    const int64_t bytes = count * byte_size(*type);
    if (proto.data_location() == TensorProto::EXTERNAL) return read_external(proto, *type, shape, bytes, source);
    if (!proto.raw_data().empty()) {
      const std::shared_ptr<std::string> raw(proto.release_raw_data());
      if (std::ssize(*raw) != bytes) {
        fail("its shape {} takes {} bytes, but it holds {}", describe(shape), bytes, raw->size());
      }
      return Buffer::view(raw->data(), *type, shape, {}, raw);
    }
    if (type == f32) return read_field(proto.float_data(), *type, shape, count);
    if (type == f64) return read_field(proto.double_data(), *type, shape, count);
    if (type == i64) return read_field(proto.int64_data(), *type, shape, count);
    if (type == u32 || type == u64) return read_field(proto.uint64_data(), *type, shape, count);
    return read_field(proto.int32_data(), *type, shape, count);
  } catch (const Error& error) {
    fail("tensor '{}': {}", proto.name(), error.what());
  }
}

PackedTensor take_packed(TensorProto& proto, PackedType type, const fs::path& source) {
  std::vector<int64_t> shape(proto.dims().begin(), proto.dims().end());
  const Shape checked = checked_shape({shape.begin(), shape.end()}, fmt::format("tensor '{}'", proto.name()));
  proto.set_data_type(TensorProto::UINT8);
  proto.clear_dims();
  proto.add_dims((*element_count(checked).as_integer() * type.bits + 7) / 8);
  return {type, std::move(shape), take_tensor(proto, source)};
}

std::optional<DType> element_type(int64_t number) {
  constexpr std::array<std::pair<int, DType>, 13> types = {{
      // clang-format off
      {TensorProto::BOOL, boolean},
      {TensorProto::INT8, i8}, {TensorProto::INT16, i16}, {TensorProto::INT32, i32}, {TensorProto::INT64, i64},
      {TensorProto::UINT8, u8}, {TensorProto::UINT16, u16}, {TensorProto::UINT32, u32}, {TensorProto::UINT64, u64},
      {TensorProto::FLOAT16, f16}, {TensorProto::BFLOAT16, bf16}, {TensorProto::FLOAT, f32}, {TensorProto::DOUBLE, f64},
      // clang-format on
  }};
  for (const auto& [code, type] : types) {
    if (code == number) return type;
  }
  return std::nullopt;
}

std::optional<PackedType> packed_type(int64_t number) {
  const std::string name = type_name(number);
  if (name != "INT4" && name != "UINT4" && name != "INT2" && name != "UINT2") return std::nullopt;
  return PackedType{name.back() - '0', name.front() == 'I'};
}

ModelFile read_model_file(const fs::path& path) {
  onnx::ModelProto proto;
  parse(path, proto, "an ONNX model");
  if (!proto.has_graph()) fail("not an ONNX model, or one that is cut short: it holds no graph");
  ModelFile model;
  for (const auto& opset : proto.opset_import()) {
    if (is_default_domain(opset.domain())) model.opset = opset.version();
  }
  if (proto.opset_import().empty()) fail("the model names no opset: it may be cut short");

  take_graph(proto, path, model);
  const onnx::GraphProto& graph = proto.graph();
  for (const auto& input : graph.input()) {
    if (model.initializers.contains(input.name()) || model.packed.contains(input.name()) ||
        model.unsupported.contains(input.name()))
      continue;
    model.inputs.push_back(value_from(input));
    if (model.inputs.back().type) continue;
    model.unsupported[input.name()] = input.type().has_tensor_type() ? type_name(input.type().tensor_type().elem_type())
                                                                     : "sequence, map or optional";
  }
  for (const auto& output : graph.output()) {
    model.outputs.push_back(value_from(output));
    const int type = output.type().tensor_type().elem_type();
    if (type != 0 && !element_type(type)) model.outputs.back().unsupported_type = type_name(type);
  }
  return model;
}

}  // namespace importer

Buffer read_tensor_proto(const std::filesystem::path& path) {
  try {
    onnx::TensorProto proto;
    importer::parse(path, proto, "a TensorProto");
    return importer::take_tensor(proto, path);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace weft
