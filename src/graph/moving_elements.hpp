#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/op.hpp"

// Exporters compute shapes with ordinary operators on short lists of integers. Following those
// with extents for elements gives the formula for the shape at the end.

namespace ulna {

using ExtentList = std::vector<Extent>;

/// Whether a value is a list that could hold a shape, or a test of one.
bool could_hold_extents(const ValueInfo& info);

struct ListOperand {
  Shape shape;
  ExtentList elements;
};

/// The elements of the operator's result, or nothing if they can't be written as extents.
std::optional<ExtentList> evaluate_on_extents(const Context& context, const Op& op,
                                              std::span<const ListOperand> operands,
                                              const TensorInfo& result);

}  // namespace ulna
