#pragma once

#include <functional>
#include <type_traits>
#include <vector>

#include <armnn/Exceptions.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

struct EmptyOptional {};

/// Unlike `std::optional`, it may hold a reference.
template <class T>
class Optional {
 public:
  Optional() = default;
  Optional(EmptyOptional /*empty*/) {}
  Optional(const T& value) : held_{Held{value}} {}

  bool has_value() const noexcept { return !held_.empty(); }
  explicit operator bool() const noexcept { return has_value(); }
  void reset() { held_.clear(); }
  T& value() { return checked(held_); }
  const T& value() const { return checked(held_); }
  bool operator==(const Optional& other) const {
    return has_value() == other.has_value() && (!has_value() || value() == other.value());
  }

 private:
  struct Held {
    std::conditional_t<std::is_reference<T>::value,
                       std::reference_wrapper<std::remove_reference_t<T>>, std::remove_const_t<T>>
        value;
  };

  template <class List>
  static auto& checked(List& held) {
    if (held.empty()) throw BadOptionalAccessException("the Optional is empty");
    return held.front().value;
  }

  /// One or none.
  std::vector<Held> held_;
};

template <class T, class... Arguments>
Optional<T> MakeOptional(Arguments&&... arguments) {
  return T(std::forward<Arguments>(arguments)...);
}

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
