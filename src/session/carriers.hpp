#pragma once

#include <ulna/datum.hpp>

#include "program/environment.hpp"

// Between what callers give and get, and what slots hold: see `carrier_of` and
// `is_held_as_sequence`. Strings need the context's table.

namespace ulna {

/// The result may borrow the tensor's memory.
Tensor to_carrier(const Context& context, const Tensor& tensor);
/// `carrier` itself, if `declared` is a core type.
Tensor from_carrier(const Context& context, const Tensor& carrier, DataType declared);

/// For an input that is held as a sequence, and has passed `check_datum`.
Binding to_sequence(const Context& context, const TensorSpec& spec, const Datum& datum);
/// For such an output.
Datum from_sequence(const Context& context, const TensorSpec& spec, const Sequence& items);

/// The tensor that stands for an output in `Session::run`.
Tensor as_tensor(const TensorSpec& spec, Datum datum);

}  // namespace ulna
