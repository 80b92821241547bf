#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "tests/support/graphs.hpp"

namespace ulna::test {

/// A network, and the random choices that cases make for it.
class Draw : public Network {
 public:
  using Network::Network;

  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  }
  float real(float low, float high) { return std::uniform_real_distribution(low, high)(random); }
  bool chance(double probability = 0.5) { return real(0, 1) < probability; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  /// Around the multiples of every vector's width.
  int64_t channels() {
    return one_of({1, 4, 8, 16, 24, 32, 48, 64, 128}) + between(0, 1) * between(0, 7);
  }
  Shape image(int64_t channels) {
    return {between(1, 2), between(1, 13), between(1, 19), channels};
  }
  Shape any_shape();
  Window window(const Shape& image, int64_t largest);

  DataType byte_type() { return one_of({DataType::int8, DataType::uint8}); }
  Encoding quantized(DataType type, float scale);
  /// float32, or 8 bits.
  Encoding any_encoding() {
    return chance() ? Encoding{} : quantized(byte_type(), real(0.02F, 0.1F));
  }
  Bounds bounds(const Encoding& encoding);
  Rounding rounding() { return one_of({Rounding::nearest_even, Rounding::fixed_point}); }
  ValueId tensor(const Shape& shape, const Encoding& encoding) {
    return input({encoding.type, shape, encoding.quantization});
  }
};

/// Makes one random instance of an operator, or of a pattern that the back end fuses.
struct Case {
  std::string_view name;
  int instances;
  ValueId (*make)(Draw&);
};

std::span<const Case> product_cases();
std::span<const Case> weight_cases();
std::span<const Case> recurrent_cases();
std::span<const Case> strip_cases();
std::span<const Case> element_cases();
std::span<const Case> spatial_cases();
std::span<const Case> other_cases();

}  // namespace ulna::test
