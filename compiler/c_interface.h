#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// What an exported function returns.
enum class Status : uint8_t { ok, unsupported_cpu, bad_argument, out_of_memory, out_of_range };

/// The size of a `weft_error`.
inline constexpr int message_bytes = 512;

/// The functions of an exported kernel, all of whose arguments are pointers:
///
///     NAME_bind(kernel, parameters..., pool, error)
///     NAME_run(kernel, inputs..., outputs..., pool, error)
///     NAME_free(kernel)
struct CInterface {
  std::string name;  ///< an identifier
  std::vector<Tensor> parameters = {};
  std::vector<Tensor> inputs = {};
  std::vector<Tensor> outputs = {};
  std::vector<Buffer> stored = {};  ///< dense values of all the parameters, which NAME_bind then doesn't take
};

/// An identifier that begins with a letter and resembles `text`.
std::string c_identifier(std::string_view text);

std::string c_header(const CInterface& interface, std::string_view cpu);

}  // namespace weft
