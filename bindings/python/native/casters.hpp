#pragma once

// How Ulna's value types cross into Python and back.

#include <cstdint>
#include <string>
#include <utility>

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/vector.h>

#include "gil.hpp"

namespace ulna::python {

namespace nb = nanobind;

/// Owns the result of a C API call, or throws the error that the call has set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Calls a function or class from the Python half of the package.
template <class... Args>
nb::object call(const char* module, const char* name, Args&&... args) {
  const nb::object function =
      unless_exiting([&] { return nb::object(nb::module_::import_(module).attr(name)); });
  return call_object(function, std::forward<Args>(args)...);
}

template <class... Args>
nb::object make_record(const char* name, Args&&... args) {
  return call("ulna._types", "make_record", name, std::forward<Args>(args)...);
}

/// A tuple of `convert(item)` for each of `items`.
template <class Range, class Convert>
nb::tuple tuple_of(const Range& items, Convert convert) {
  nb::list converted;
  for (const auto& item : items) converted.append(convert(item));
  return nb::tuple(converted);
}

template <class Range>
nb::tuple tuple_of(const Range& items) {
  return tuple_of(items, [](const auto& item) { return nb::cast(item); });
}

}  // namespace ulna::python

namespace nanobind::detail {

/// Names in model files and paths need not be UTF-8. As in `os.fsdecode`, other bytes become lone
/// surrogates, and turn back into the same bytes. This replaces <nanobind/stl/string.h>.
template <>
struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const object bytes = steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!bytes.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(PyBytes_AsString(bytes.ptr()), PyBytes_Size(bytes.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  }
};

}  // namespace nanobind::detail
