#pragma once

#include <weft/runtime/buffer.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace weft {

/// A view of a tensor in the CPU's memory or on an NVIDIA GPU, with its strides. The view takes the tensor over, and
/// calls its deleter when the last copy goes; on an error the tensor remains the caller's. To lend a bare `DLTensor`,
/// wrap it in a `DLManagedTensor` with no deleter, which need not outlive this call.
Buffer from_dlpack(DLManagedTensor* tensor);

/// The same for a tensor of DLPack 1.x. If it is flagged read-only, so is the view.
template <class = void>  // so that a null pointer constant is not ambiguous
Buffer from_dlpack(DLManagedTensorVersioned* tensor);

/// A tensor that shares the buffer's elements and keeps them alive until its deleter is called. A read-only buffer is
/// refused, since this kind of tensor has no flag for it.
DLManagedTensor* to_dlpack(const Buffer& buffer);

/// The same as a tensor of DLPack 1.0, flagged read-only if the buffer is.
DLManagedTensorVersioned* to_dlpack_versioned(const Buffer& buffer);

}  // namespace weft
