#pragma once

#include "gpu/operators/target.hpp"

namespace ulna::gpu {

/// `fuse` makes the recipe of every product, with or without an epilogue.
void check_product(const NodeView& node);
int64_t product_iterations(const NodeView& node, const DeviceTraits& device);
void check_attention(const NodeView& node);
int64_t attention_iterations(const NodeView& node, const DeviceTraits& device);
Recipe make_attention(const NodeView& node, const Target& target);

void check_rotary(const NodeView& node);
Recipe make_rotary(const NodeView& node, const Target& target);

void check_pool(const NodeView& node);
int64_t pool_iterations(const NodeView& node, const DeviceTraits& device);
Recipe make_pool(const NodeView& node, const Target& target);
void check_resize(const NodeView& node);
Recipe make_resize(const NodeView& node, const Target& target);

void check_reduce(const NodeView& node);
Recipe make_reduce(const NodeView& node, const Target& target);
/// Sums each line of a node's input, and divides that by `divisor`.
Reduction sum_of(const NodeView& node, const Lines& lines, int divisor);
int64_t reduce_iterations(const Lines& lines, const DeviceTraits& device);
/// From the first input to the output.
Launch reduce_launch(const Reduction& reduction, const Target& target);
void check_softmax(const NodeView& node);
Recipe make_softmax(const NodeView& node, const Target& target);
void check_normalize(const NodeView& node);
Recipe make_normalize(const NodeView& node, const Target& target);
/// For any of those three.
int64_t line_iterations(const NodeView& node, const DeviceTraits& device);
int64_t softmax_iterations(const Lines& lines, const DeviceTraits& device);
/// Of floats. `mask` may be none.
Launch softmax_launch(const Softmax& softmax, Argument input, Argument mask, Argument output,
                      const Target& target);

void check_elementwise(const NodeView& node);
Recipe make_elementwise(const NodeView& node, const Target& target);

void check_movement(const NodeView& node);
Recipe make_movement(const NodeView& node, const Target& target);
void check_gather(const NodeView& node);
Recipe make_gather(const NodeView& node, const Target& target);

}  // namespace ulna::gpu
