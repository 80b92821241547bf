#pragma once

#include <cstddef>
#include <span>

#include <ulna/backend/context.hpp>
#include <ulna/backend/ops/detection.hpp>
#include <ulna/tensor.hpp>

// Non-maximum suppression, in memory that the caller provides. Its loops depend on its data, so
// every back end on the host runs this one.
namespace ulna::op {

/// The memory that `suppress` needs for scores of this shape.
uint64_t workspace_bytes(const SuppressOverlaps& op, const Shape& scores);
uint64_t workspace_bytes(const Detect& op, const Shape& scores);

/// `workspace` is aligned for an int64.
void suppress(const Context& context, const SuppressOverlaps& op, std::span<const Tensor> in,
              std::span<const Tensor> out, std::byte* workspace);
void suppress(const Context& context, const Detect& op, std::span<const Tensor> in,
              std::span<const Tensor> out, std::byte* workspace);

}  // namespace ulna::op
