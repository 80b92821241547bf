#pragma once

#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <ulna/ulna.hpp>

namespace ulna::test {

template <class T = float>
std::vector<T> values_of(const Tensor& tensor) {
  const std::span<const T> values = tensor.values<T>();
  return {values.begin(), values.end()};
}

inline Tensor floats(const Shape& shape, const std::vector<float>& values) {
  return {shape, values};
}

inline Tensor floats(const std::vector<float>& values) {
  return floats({std::ssize(values)}, values);
}

inline Tensor integer(int64_t value) {
  return {Shape{}, std::vector{value}};
}

/// Expects `work` to throw an `Error` of this kind, whose message has `part` in it.
inline void expect_error(ErrorKind kind, const std::string& part,
                         const std::function<void()>& work) {
  try {
    work();
    ADD_FAILURE() << "no error, but expected: " << part;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_THAT(error.what(), testing::HasSubstr(part));
  }
}

}  // namespace ulna::test
