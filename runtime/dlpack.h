#pragma once

#include <weft/runtime/buffer.h>

struct DLManagedTensor;

namespace weft {

/// A view of a tensor in the CPU's memory, with its strides. The view takes the tensor over, and calls its deleter
/// when the last copy goes; on an error the tensor remains the caller's. To lend a bare `DLTensor`, wrap it in a
/// `DLManagedTensor` with no deleter, which need not outlive this call.
Buffer from_dlpack(DLManagedTensor* tensor);

/// A tensor that shares the buffer's elements and keeps them alive until its deleter is called.
DLManagedTensor* to_dlpack(const Buffer& buffer);

}  // namespace weft
