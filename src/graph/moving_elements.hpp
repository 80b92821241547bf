#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/op.hpp"

// Exporters compute shapes with ordinary operators on short lists of integers. Following those
// with extents for elements gives the formula for the shape at the end. Some pass through
// floats, whose elements are then the bits of doubles.

namespace ulna {

using ExtentList = std::vector<Extent>;

/// Whether a value is a list that could hold a shape, or a test of one.
bool could_hold_extents(const ValueInfo& info);

/// The elements of a constant list.
ExtentList elements_of(const Tensor& list);
/// The opposite, for elements that don't move.
Tensor tensor_of(const TensorInfo& info, const ExtentList& elements);

struct ListOperand {
  DataType type;
  Shape shape;
  ExtentList elements;
};

/// The elements of the operator's result, or nothing if they can't be written as extents.
std::optional<ExtentList> evaluate_on_extents(const Context& context, const Op& op,
                                              std::span<const ListOperand> operands,
                                              const TensorInfo& result);

}  // namespace ulna
