#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <ulna/backend/elements.hpp>

namespace ulna {

/// The core type that stands for `type` inside a run. All but strings keep their bits.
constexpr DataType carrier_of(DataType type) {
  if (type == DataType::string) return DataType::int64;
  if (type == DataType::complex64) return DataType::uint64;
  return is_core_type(type) ? type : DataType::uint8;
}

/// Calls `function(std::type_identity<T>{})` with the element type `T` of a core type. This makes
/// 13 copies of the function, so keep it small.
template <class Function>
decltype(auto) visit_type(DataType type, Function function) {
  switch (type) {
    case DataType::float64: return function(std::type_identity<double>{});
    case DataType::float16: return function(std::type_identity<Float16>{});
    case DataType::bfloat16: return function(std::type_identity<BFloat16>{});
    case DataType::int8: return function(std::type_identity<int8_t>{});
    case DataType::int16: return function(std::type_identity<int16_t>{});
    case DataType::int32: return function(std::type_identity<int32_t>{});
    case DataType::int64: return function(std::type_identity<int64_t>{});
    case DataType::uint8: return function(std::type_identity<uint8_t>{});
    case DataType::uint16: return function(std::type_identity<uint16_t>{});
    case DataType::uint32: return function(std::type_identity<uint32_t>{});
    case DataType::uint64: return function(std::type_identity<uint64_t>{});
    case DataType::boolean: return function(std::type_identity<bool>{});
    default: return function(std::type_identity<float>{});
  }
}

// Element access for code that serves every type and is not in a hurry. Memory may be unaligned.

/// Reads `values.size()` stored elements. Floats saturate when read as integers, NaN reads as 0,
/// and uint64 keeps its bits.
void load_elements(DataType type, const std::byte* from, std::span<double> values);
void load_elements(DataType type, const std::byte* from, std::span<int64_t> values);

/// Doubles round to nearest even into floats, and are truncated and saturated into integers.
/// Integers wrap. Anything but zero is `true`.
void store_elements(DataType type, std::span<const double> values, std::byte* to);
void store_elements(DataType type, std::span<const int64_t> values, std::byte* to);

}  // namespace ulna
