#include "backends/cpu/workloads/scalar_maps.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/blockwise.hpp"
#include "base/data_type.hpp"

namespace ulna::cpu {
namespace {

using kernels::MapConstants;
using kernels::MapKernel;

/// Loops of a fixed length become vector instructions, where the processor's baseline has them.
constexpr int block = 16;

/// `Function` is made from the kernel's constants, if it needs them.
template <class Function, class Out, class... In>
auto block_of(const MapConstants& constants) {
  const auto function = [&] {
    if constexpr (std::is_empty_v<Function>) {
      return Function();
    } else {
      return Function(constants);
    }
  }();
  return [function](const kernels::BlockOperands& at) {
    [&]<size_t... Input>(std::index_sequence<Input...>) {
      auto* to = reinterpret_cast<Out*>(at.to);
      // An input may be the output, but then each element is read before it is written.
#if !defined(__clang__)
#pragma GCC ivdep
#endif
#pragma GCC unroll 4
      for (int i = 0; i < block; ++i) {
        to[i] = static_cast<Out>(function(reinterpret_cast<const In*>(at.from[Input])[i]...));
      }
    }(std::index_sequence_for<In...>());
  };
}

template <class Function, class Out, class... In>
constexpr MapKernel kernel =
    kernels::blockwise<{block, sizeof(Out), {sizeof(In)...}}, block_of<Function, Out, In...>>;

template <class Function, class T>
constexpr MapKernel unary = kernel<Function, T, T>;
template <class Function, class T>
constexpr MapKernel binary = kernel<Function, T, T, T>;
template <class Function, class T>
constexpr MapKernel comparison = kernel<Function, uint8_t, T, T>;

// ---- Integers ----

/// Unsigned arithmetic wraps, where signed overflow is undefined.
template <class T>
constexpr T negated(T x) {
  return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(x));
}

template <class T>
constexpr bool shifts_all_out(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) >= 8 * sizeof(T);
}

using Copy = decltype([](auto x) { return x; });
using Least = decltype([](auto a, auto b) { return b < a ? b : a; });
using Greatest = decltype([](auto a, auto b) { return a < b ? b : a; });
using Sign = decltype([](auto x) { return (x > 0) - (x < 0); });
using Negate = decltype([](auto x) { return negated(x); });
using Magnitude = decltype([](auto x) { return x < 0 ? negated(x) : x; });
using Multiply = decltype([](auto a, auto b) { return 1U * a * b; });
using ShiftLeft = decltype([](auto a, auto b) { return shifts_all_out(b) ? 0 : 1U * a << b; });
using ShiftRight = decltype([](auto a, auto b) {
  return shifts_all_out(b) ? a >> (8 * sizeof a - 1) >> 1 : a >> b;
});
// A boolean may be any byte.
using Truth = decltype([](auto x) { return x != 0; });
using Not = decltype([](uint8_t x) { return x == 0; });
template <class Function>
using Logical = decltype([](uint8_t a, uint8_t b) { return Function()(a != 0, b != 0); });
using Choose = decltype([](uint8_t holds, auto a, auto b) {
  // Without a branch, which a mask would mispredict.
  return b ^ ((a ^ b) & negated<decltype(a)>(holds != 0));
});

/// The least value over -1 wraps, where the processor would trap.
int64_t quotient_of(int64_t a, int64_t b) {
  return b == -1 ? negated(a) : a / b;
}

/// The same in doubles, which have vector instructions, and enough bits that none rounds to a
/// whole.
int32_t quotient_of(int32_t a, int32_t b) {
  const int32_t negates = -static_cast<int32_t>(b == -1);
  return static_cast<int32_t>(static_cast<double>(a & ~negates) / b) | (negated(a) & negates);
}

template <BinaryKind Kind>
struct Divide {
  template <class T>
  T operator()(T a, T b) const {
    using Word = std::make_unsigned_t<T>;
    const T quotient = quotient_of(a, b);
    const auto rest = static_cast<T>(static_cast<Word>(a) - static_cast<Word>(quotient) * b);
    constexpr bool floors = Kind == BinaryKind::floor_divide || Kind == BinaryKind::modulo;
    // All bits are set where the remainder's sign isn't the divisor's.
    const T steps_down =
        floors ? -static_cast<T>(rest != 0) & (rest ^ b) >> (8 * sizeof(T) - 1) : 0;
    constexpr bool gives_quotient = Kind == BinaryKind::divide || Kind == BinaryKind::floor_divide;
    return gives_quotient ? quotient + steps_down : rest + (b & steps_down);
  }
};

template <class T>
struct Clamp {
  T min;
  T max;

  explicit Clamp(const MapConstants& constants)
      : min(limit(constants.min)), max(limit(constants.max)) {}
  T operator()(T x) const { return Least()(Greatest()(x, min), max); }

  static T limit(float bound) {
    if (std::isfinite(bound)) return static_cast<T>(bound);
    return bound < 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  }
};

/// What needs only the width of its integers.
template <class Word>
MapKernel wrapping(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::add: return binary<std::plus<>, Word>;
    case BinaryKind::subtract: return binary<std::minus<>, Word>;
    case BinaryKind::multiply: return binary<Multiply, Word>;
    case BinaryKind::bitwise_and: return binary<std::bit_and<>, Word>;
    case BinaryKind::bitwise_or: return binary<std::bit_or<>, Word>;
    case BinaryKind::bitwise_xor: return binary<std::bit_xor<>, Word>;
    case BinaryKind::shift_left: return binary<ShiftLeft, Word>;
    case BinaryKind::equal: return comparison<std::equal_to<>, Word>;
    case BinaryKind::not_equal: return comparison<std::not_equal_to<>, Word>;
    default: return nullptr;
  }
}

template <class T>
MapKernel ordering(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::minimum: return binary<Least, T>;
    case BinaryKind::maximum: return binary<Greatest, T>;
    case BinaryKind::shift_right: return binary<ShiftRight, T>;
    case BinaryKind::less: return comparison<std::less<>, T>;
    case BinaryKind::less_equal: return comparison<std::less_equal<>, T>;
    default: return wrapping<std::make_unsigned_t<T>>(kind);
  }
}

template <class T>
MapKernel on_indices(BinaryKind kind) {
  using enum BinaryKind;
  switch (kind) {
    case divide: return binary<Divide<divide>, T>;
    case floor_divide: return binary<Divide<floor_divide>, T>;
    case remainder: return binary<Divide<remainder>, T>;
    case modulo: return binary<Divide<modulo>, T>;
    default: return ordering<T>(kind);
  }
}

template <class T>
MapKernel on_indices(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::abs: return unary<Magnitude, T>;
    case UnaryKind::negate: return unary<Negate, T>;
    case UnaryKind::sign: return unary<Sign, T>;
    default: return unary<std::bit_not<>, T>;
  }
}

MapKernel on_booleans(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::bitwise_and: return binary<Logical<std::bit_and<>>, uint8_t>;
    case BinaryKind::bitwise_or: return binary<Logical<std::bit_or<>>, uint8_t>;
    case BinaryKind::bitwise_xor:
    case BinaryKind::not_equal: return binary<Logical<std::not_equal_to<>>, uint8_t>;
    case BinaryKind::equal: return binary<Logical<std::equal_to<>>, uint8_t>;
    default: return nullptr;
  }
}

// ---- Floats ----

/// Rounds down the first input, or its quotient by the second, in double precision. A processor's
/// baseline may have no instruction for that, and compilers don't vectorise the formula.
template <class T, bool Divides>
auto floor_block(const MapConstants& /*constants*/) {
  using Stored [[gnu::vector_size(2 * sizeof(T))]] = T;
  using Doubles [[gnu::vector_size(16)]] = double;
  using Bits [[gnu::vector_size(16)]] = int64_t;
  return [](const kernels::BlockOperands& at) {
    for (size_t i = 0; i < block * sizeof(T); i += sizeof(Stored)) {
      const auto load = [&](int input) {
        Stored pair;
        std::memcpy(&pair, at.from[input] + i, sizeof pair);
        return __builtin_convertvector(pair, Doubles);
      };
      const Doubles x = Divides ? load(0) / load(1) : load(0);
      const Bits sign = std::bit_cast<Bits>(x) & INT64_MIN;
      const auto size = std::bit_cast<Doubles>(std::bit_cast<Bits>(x) ^ sign);
      constexpr double whole = 0x1p52;
      const Doubles shift = size < whole ? Doubles{whole, whole} : Doubles{};
      const auto nearest = std::bit_cast<Doubles>(std::bit_cast<Bits>(size + shift - shift) | sign);
      const auto result =
          __builtin_convertvector(nearest - (nearest > x ? Doubles{1, 1} : Doubles{}), Stored);
      std::memcpy(at.to + i, &result, sizeof result);
    }
  };
}

/// As `fmod`.
double remainder_of_floats(double a, double b) {
  const double quotient = a / b;
  // So few bits, times a float's, are exact in a double.
  if (!(std::fabs(quotient) < 0x1p28 && std::isfinite(b))) return std::fmod(a, b);
  return std::copysign(a - static_cast<int32_t>(quotient) * b, a);
}

double modulo_of_floats(double a, double b) {
  const double rest = remainder_of_floats(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <auto Function>
using Call = decltype([](auto... x) { return Function(x...); });

MapKernel on_floats(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::floor_divide:
      return kernels::blockwise<{block, 4, {4, 4}}, floor_block<float, true>>;
    case BinaryKind::remainder: return binary<Call<remainder_of_floats>, float>;
    case BinaryKind::modulo: return binary<Call<modulo_of_floats>, float>;
    default: return nullptr;
  }
}

MapKernel on_doubles(BinaryKind kind) {
  using Power = decltype([](double a, double b) { return std::pow(a, b); });
  using StrictLeast = decltype([](double a, double b) { return b < a || std::isnan(b) ? b : a; });
  using StrictGreatest =
      decltype([](double a, double b) { return a < b || std::isnan(b) ? b : a; });
  switch (kind) {
    case BinaryKind::add: return binary<std::plus<>, double>;
    case BinaryKind::subtract: return binary<std::minus<>, double>;
    case BinaryKind::multiply: return binary<std::multiplies<>, double>;
    case BinaryKind::divide: return binary<std::divides<>, double>;
    case BinaryKind::power: return binary<Power, double>;
    case BinaryKind::minimum: return binary<StrictLeast, double>;
    case BinaryKind::maximum: return binary<StrictGreatest, double>;
    case BinaryKind::equal: return comparison<std::equal_to<>, double>;
    case BinaryKind::less: return comparison<std::less<>, double>;
    case BinaryKind::less_equal: return comparison<std::less_equal<>, double>;
    default: return nullptr;
  }
}

MapKernel on_doubles(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::abs: return unary<decltype([](double x) { return std::fabs(x); }), double>;
    case UnaryKind::negate: return unary<std::negate<>, double>;
    case UnaryKind::floor: return kernels::blockwise<{block, 8, {8}}, floor_block<double, false>>;
    case UnaryKind::sqrt: return unary<decltype([](double x) { return std::sqrt(x); }), double>;
    case UnaryKind::exp: return unary<decltype([](double x) { return std::exp(x); }), double>;
    case UnaryKind::log: return unary<decltype([](double x) { return std::log(x); }), double>;
    default: return nullptr;
  }
}

// ---- Conversions ----

/// Truncates and saturates. NaN gives 0.
using Truncate = decltype([](double x) -> int64_t {
  if (std::fabs(x) < 0x1p63) return static_cast<int64_t>(x);
  return std::isnan(x) ? 0 : x < 0 ? INT64_MIN : INT64_MAX;
});

/// The sign's bit aside, any bit makes a float true.
using FloatTruth = decltype([](uint32_t bits) { return bits << 1 != 0; });

struct Conversion {
  DataType from;
  DataType to;
  MapKernel kernel;
};

template <class From, class To, class Function = Copy>
constexpr Conversion conversion{data_type_of<From>(), data_type_of<To>(),
                                kernel<Function, To, From>};

constexpr Conversion conversions[] = {
    {DataType::boolean, DataType::uint8, unary<Truth, uint8_t>},
    {DataType::uint8, DataType::boolean, unary<Truth, uint8_t>},
    {DataType::int32, DataType::boolean, kernel<Truth, uint8_t, int32_t>},
    {DataType::int64, DataType::boolean, kernel<Truth, uint8_t, int64_t>},
    {DataType::float32, DataType::boolean, kernel<FloatTruth, uint8_t, uint32_t>},
    conversion<uint8_t, int64_t>,
    conversion<int16_t, int32_t>,
    conversion<uint16_t, int32_t>,
    conversion<int32_t, uint8_t>,
    conversion<int32_t, uint16_t>,
    conversion<int32_t, int64_t>,
    conversion<int32_t, double>,
    conversion<int64_t, int32_t>,
    conversion<int64_t, float>,
    conversion<int64_t, double>,
    conversion<float, int64_t, Truncate>,
    conversion<float, double>,
    conversion<double, int64_t, Truncate>,
    conversion<double, float>,
};

template <class Out, class In>
struct LookUp {
  const Out* table;

  explicit LookUp(const MapConstants& constants)
      : table(reinterpret_cast<const Out*>(constants.table) - std::numeric_limits<In>::min()) {}
  Out operator()(In x) const { return table[x]; }
};

template <class In>
MapKernel look_up_from(size_t bytes) {
  if (bytes == 1) return kernel<LookUp<uint8_t, In>, uint8_t, In>;
  if (bytes == 2) return kernel<LookUp<uint16_t, In>, uint16_t, In>;
  return bytes == 4 ? kernel<LookUp<uint32_t, In>, uint32_t, In> : nullptr;
}

}  // namespace

MapKernel scalar_unary(UnaryKind kind, DataType type) {
  switch (type) {
    case DataType::boolean: return unary<Not, uint8_t>;
    case DataType::int32: return on_indices<int32_t>(kind);
    case DataType::int64: return on_indices<int64_t>(kind);
    case DataType::float64: return on_doubles(kind);
    default:
      return is_8_bit(type) && kind == UnaryKind::bitwise_not ? unary<std::bit_not<>, uint8_t>
                                                              : nullptr;
  }
}

MapKernel scalar_binary(BinaryKind kind, DataType type) {
  switch (type) {
    case DataType::boolean: return on_booleans(kind);
    case DataType::int8: return ordering<int8_t>(kind);
    case DataType::uint8: return ordering<uint8_t>(kind);
    case DataType::int16: return ordering<int16_t>(kind);
    case DataType::uint16: return wrapping<uint16_t>(kind);
    case DataType::int32: return on_indices<int32_t>(kind);
    case DataType::uint32: return ordering<uint32_t>(kind);
    case DataType::int64: return on_indices<int64_t>(kind);
    case DataType::uint64: return wrapping<uint64_t>(kind);
    case DataType::float32: return on_floats(kind);
    case DataType::float64: return on_doubles(kind);
    default: return nullptr;
  }
}

MapKernel scalar_clamp(DataType type) {
  switch (type) {
    case DataType::int8: return unary<Clamp<int8_t>, int8_t>;
    case DataType::uint8: return unary<Clamp<uint8_t>, uint8_t>;
    case DataType::int16: return unary<Clamp<int16_t>, int16_t>;
    case DataType::int32: return unary<Clamp<int32_t>, int32_t>;
    case DataType::int64: return unary<Clamp<int64_t>, int64_t>;
    default: return nullptr;
  }
}

MapKernel scalar_select(size_t element_bytes) {
  if (element_bytes == 1) return kernel<Choose, uint8_t, uint8_t, uint8_t, uint8_t>;
  if (element_bytes == 2) return kernel<Choose, uint16_t, uint8_t, uint16_t, uint16_t>;
  return element_bytes == 8 ? kernel<Choose, uint64_t, uint8_t, uint64_t, uint64_t> : nullptr;
}

MapKernel scalar_cast(DataType from, DataType to) {
  const bool wraps = is_integer(from) && is_integer(to);
  if (wraps && size_of(from) == 1 && size_of(to) == 1) return unary<Copy, uint8_t>;
  for (const Conversion& known : conversions) {
    // A result that wraps has the same bits whatever its sign.
    const bool suits =
        wraps ? is_integer(known.to) && size_of(known.to) == size_of(to) : known.to == to;
    if (known.from == from && suits) return known.kernel;
  }
  return nullptr;
}

MapKernel scalar_lookup(DataType from, size_t entry_bytes) {
  if (from == DataType::int8) return look_up_from<int8_t>(entry_bytes);
  if (from == DataType::uint8) return look_up_from<uint8_t>(entry_bytes);
  return from == DataType::int16 ? look_up_from<int16_t>(entry_bytes) : nullptr;
}

}  // namespace ulna::cpu
