#include "arrays.hpp"

#include <memory>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <ulna/error.hpp>

#include "base/enum_names.hpp"

namespace ulna::python {
namespace {

constexpr size_t type_count = enumerator_names<DataType>.size();

PyArray_Descr* descriptor_of(DataType type) {
  return reinterpret_cast<PyArray_Descr*>(to_dtype(type).ptr());
}

DataType to_data_type(nb::handle dtype) {
  const auto name = unless_exiting([&] { return nb::cast<std::string>(dtype.attr("name")); });
  if (name == "object") return DataType::string;
  for (size_t index = 0; index < type_count; ++index) {
    const auto type = static_cast<DataType>(index);
    if (to_string(type) == name) return type;
  }
  throw Error(ErrorKind::unsupported, "a tensor can't hold " + name);
}

Quantization to_quantization(nb::handle quantization) {
  if (quantization.is_none()) return {};
  const nb::object axis = quantization.attr("axis");
  return {nb::cast<std::vector<float>>(quantization.attr("scales")),
          nb::cast<std::vector<int32_t>>(quantization.attr("zero_points")),
          axis.is_none() ? 0 : nb::cast<int>(axis)};
}

void delete_tensor(PyObject* capsule) {
  delete static_cast<Tensor*>(PyCapsule_GetPointer(capsule, nullptr));
}

nb::object to_object_array(const Tensor& strings) {
  const nb::tuple items = tuple_of(strings.values<std::string_view>(), [](std::string_view words) {
    return nb::cast(std::string(words));
  });
  return call("ulna._arrays", "of_strings", items, tuple_of(strings.shape()));
}

/// A copy, if every item is a `str` or a `bytes`.
std::optional<Tensor> to_strings(const Shape& shape, PyObject* const* items) {
  std::vector<std::string> strings(shape.elements());
  for (std::string& words : strings) {
    const nb::handle item = *items++;
    if (item.is_valid() && PyBytes_Check(item.ptr())) {
      words.assign(PyBytes_AsString(item.ptr()), PyBytes_Size(item.ptr()));
    } else if (!item.is_valid() || !nb::try_cast(item, words)) {
      return std::nullopt;
    }
  }
  return Tensor(shape, strings);
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::handle to_dtype(DataType type) {
  // Looked up on first use, because some need a package that most users don't.
  static std::array<nb::handle, type_count> dtypes;
  nb::handle& dtype = dtypes[static_cast<size_t>(type)];
  if (!dtype.is_valid()) dtype = call("ulna._arrays", "dtype_named", to_string(type)).release();
  return dtype;
}

nb::object to_array(Tensor tensor) {
  if (tensor.type() == DataType::string) return to_object_array(tensor);
  std::array<npy_intp, Shape::max_rank> extents{};
  std::copy(tensor.shape().begin(), tensor.shape().end(), extents.begin());
  PyArray_Descr* descriptor = descriptor_of(tensor.type());
  void* data = tensor.mutable_bytes().data();

  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));
  nb::object array =
      checked(PyArray_NewFromDescr(&PyArray_Type, descriptor, tensor.shape().rank(), extents.data(),
                                   nullptr, data, data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
  auto kept = std::make_unique<Tensor>(std::move(tensor));
  nb::object owner = checked(PyCapsule_New(kept.get(), nullptr, delete_tensor));
  static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the capsule has it.
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr());
  return array;
}

std::optional<Tensor> view_of(nb::handle object, DataType type) {
  if (!PyArray_Check(object.ptr())) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  PyArray_Descr* wanted = descriptor_of(type);
  const bool same_type =
      PyArray_DESCR(array) == wanted || PyArray_EquivTypes(PyArray_DESCR(array), wanted) != 0;
  if (!same_type || !PyArray_ISCARRAY_RO(array) || PyArray_NDIM(array) > Shape::max_rank) {
    return std::nullopt;
  }

  TensorInfo info{type, Shape::filled(PyArray_NDIM(array), 0)};
  std::copy_n(PyArray_DIMS(array), PyArray_NDIM(array), info.shape.begin());
  if (type == DataType::string)
    return to_strings(info.shape, static_cast<PyObject**>(PyArray_DATA(array)));
  const size_t size = info.bytes();
  // NumPy calls an empty array aligned wherever it points.
  auto* data = size == 0 ? nullptr : static_cast<std::byte*>(PyArray_DATA(array));
  if (PyArray_ISWRITEABLE(array)) return Tensor::borrow(std::move(info), std::span(data, size));
  return Tensor::borrow(std::move(info), std::span<const std::byte>(data, size));
}

nb::object to_python(const Quantization& quantization) {
  if (!quantization) return nb::none();
  const nb::object axis = quantization.per_channel() ? nb::cast(quantization.axis()) : nb::none();
  return make_record("Quantization", tuple_of(quantization.scales()),
                     tuple_of(quantization.zero_points()), axis);
}

nb::object to_python(const TensorInfo& info) {
  return make_record("TensorInfo", to_dtype(info.type), tuple_of(info.shape),
                     to_python(info.quantization));
}

TensorInfo to_tensor_info(nb::handle info) {
  return {to_data_type(info.attr("dtype")), to_shape(info.attr("shape")),
          to_quantization(info.attr("quantization"))};
}

Shape to_shape(nb::handle extents) {
  return Shape(nb::cast<std::vector<int64_t>>(extents));
}

}  // namespace ulna::python
