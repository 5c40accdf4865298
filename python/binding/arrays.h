#pragma once

#include <span>

#include "arguments.h"

namespace weft::python {

/// The arrays that a call was given, which are viewed once their tensors are known.
struct Given : nb::tuple {};

template <>
struct Conversion<Given> {
  static constexpr auto name = Conversion<std::vector<Buffer>>::name;
  static Given from(nb::handle object) { return {items_of(object)}; }
};

/// The arrays that a call returns.
using Arrays = nb::typed<nb::list, nb::any>;

/// The stream that will use arrays on a GPU. The default one is made to wait for their library's work.
enum class Stream : uint8_t { standard, callers };

/// Views of `arrays`, which stand for `tensors`. Those name them in errors, and give Python's numbers their types.
std::vector<Buffer> views_of(const Given& arrays, std::span<const Tensor> tensors, Stream stream = Stream::standard);

/// Tells PyTorch that its tensors among these are written, so that autograd refuses to use what it saved of them.
void mark_written(const Given& arrays);

/// As `views_of`, for buffers that are used after Python has run again. Only NumPy's arrays keep their memory in place
/// while they are shared: PyTorch's `resize_` frees it. So the others are copied.
std::vector<Buffer> lasting_views_of(const Given& arrays, std::span<const Tensor> tensors);

/// The buffers as arrays of the library that the first array in `given` belongs to, or else as NumPy's.
Arrays arrays_like(const Given& given, std::vector<Buffer> buffers);

}  // namespace weft::python
