#pragma once

#include <memory>

#include <ulna/backend/context.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

class Allocator;

/// For a tensor that is about to be overwritten.
Tensor uninitialised_tensor(const Context& context, TensorInfo info);
Tensor zeroed_tensor(const Context& context, TensorInfo info);
Tensor copy_of(const Context& context, const Tensor& tensor);

/// Never asks for nothing, which many devices refuse, and never returns null.
std::shared_ptr<void> allocate_or_fail(const Context& context, Allocator& allocator, size_t bytes,
                                       size_t alignment);

}  // namespace ulna
