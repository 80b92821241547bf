#pragma once

// Tensors as NumPy arrays, without copies. Only arrays.cpp sees NumPy's C API.

#include <optional>

#include <ulna/tensor.hpp>

#include "casters.hpp"

namespace ulna::python {

/// Call once, before anything else here.
void import_numpy();

nb::handle to_dtype(DataType type);

/// A writable array that keeps the tensor's memory alive.
nb::object to_array(Tensor tensor);

/// A view of `object`, if it is a dense, aligned NumPy array of `type` in native byte order.
/// The view is writable if the array is. It doesn't keep the array alive. Strings are copied.
std::optional<Tensor> view_of(nb::handle object, DataType type);

/// To and from `ulna.TensorInfo` and `ulna.Quantization`.
nb::object to_python(const Quantization& quantization);
nb::object to_python(const TensorInfo& info);
TensorInfo to_tensor_info(nb::handle info);

Shape to_shape(nb::handle extents);

}  // namespace ulna::python
