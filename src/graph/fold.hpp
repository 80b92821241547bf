#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace ulna {

/// A node whose inputs are constant. A result that is made on demand remembers it, so that weights
/// which a file widens can be read in the width that they are stored in.
struct Fold {
  Op op;
  std::vector<Value> inputs;
  std::vector<TensorInfo> outputs;

  Key key() const;
  /// Computes the output at index `wanted`.
  void run(const Context& context, size_t wanted, std::span<std::byte> memory) const;
};

/// What a constant matrix is, but for being transposed or widened from 16-bit floats.
struct MatrixSource {
  explicit MatrixSource(Value matrix);

  /// The fold that gave `value` as it is, if its operator is of this kind.
  template <class Kind>
  const Fold* fold_of() const {
    const Fold* fold = value.constant.fold();
    return fold && fold->op.as<Kind>() && fold->outputs[0] == value.info ? fold : nullptr;
  }

  bool is_half() const {
    return value.info.type == DataType::float16 || value.info.type == DataType::bfloat16;
  }

  Value value;
  bool transposed = false;
};

/// Whether a value is a constant matrix of floats that is stored in fewer bits, and is large enough
/// to gain by being kept so.
bool has_narrow_source(const Value& matrix);

}  // namespace ulna
