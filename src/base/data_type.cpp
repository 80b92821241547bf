#include "base/data_type.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "base/half.hpp"
#include "base/narrow_types.hpp"

namespace ulna {
namespace {

template <class T>
constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class To>
To saturate(double value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<To>(value);
}

template <class To, class From>
To convert(From value) {
  if constexpr (is_half<From>) {
    return convert<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T read(const std::byte* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return *from != std::byte{0};  // A file may hold any byte here, and a `bool` may not.
  } else {
    T element{};
    std::memcpy(&element, from, sizeof element);
    return element;
  }
}

template <class Wide>
void load(DataType type, const std::byte* from, std::span<Wide> values) {
  if (is_narrow(type)) {
    for (Wide& value : values) value = convert<Wide>(narrow_value(type, read<uint8_t>(from++)));
    return;
  }
  check_argument(is_core_type(type), "the elements of a {} tensor aren't real numbers", type);
  visit_type(type, [&]<class T>(std::type_identity<T>) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = convert<Wide>(read<T>(from + i * sizeof(T)));
    }
  });
}

template <class Wide>
void store(DataType type, std::span<const Wide> values, std::byte* to) {
  check_supported(is_core_type(type), "numbers can't be converted to {} here", type);
  visit_type(type, [&]<class T>(std::type_identity<T>) {
    for (size_t i = 0; i < values.size(); ++i) {
      const T element = convert<T>(values[i]);
      std::memcpy(to + i * sizeof(T), &element, sizeof element);
    }
  });
}

double limit(DataType type, bool highest) {
  return visit_type(type, [&]<class T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      return static_cast<double>(highest ? Limits::max() : Limits::min());
    } else {
      return highest ? HUGE_VAL : -HUGE_VAL;
    }
  });
}

}  // namespace

size_t size_of(DataType type) noexcept {
  if (type == DataType::string) return sizeof(std::string_view);
  return visit_type(carrier_of(type), []<class T>(std::type_identity<T>) { return sizeof(T); });
}

std::string to_string(DataType type) {
  if (type == DataType::boolean) return "bool";
  const bool is_known = static_cast<size_t>(type) < enumerator_names<DataType>.size();
  return std::string(is_known ? name_of(type) : "unknown");
}

double lowest_value(DataType type) {
  return limit(type, false);
}

double highest_value(DataType type) {
  return limit(type, true);
}

void load_elements(DataType type, const std::byte* from, std::span<double> values) {
  load(type, from, values);
}

void load_elements(DataType type, const std::byte* from, std::span<int64_t> values) {
  load(type, from, values);
}

void store_elements(DataType type, std::span<const double> values, std::byte* to) {
  store(type, values, to);
}

void store_elements(DataType type, std::span<const int64_t> values, std::byte* to) {
  store(type, values, to);
}

}  // namespace ulna
