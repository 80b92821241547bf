#include "backends/cpu/kernels/blockwise.hpp"
#include "backends/cpu/kernels/generic/map_rows.hpp"
#include "backends/cpu/kernels/generic/rescale.hpp"
#include "backends/cpu/kernels/generic/transcendental.hpp"
#include "backends/cpu/kernels/simd/conversions.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

struct Parameters {
  float alpha;
  float beta;
  float min;
  float max;
};

ULNA_INLINE Parameters parameters_of(const MapConstants& constants) {
  return {constants.alpha, constants.beta, constants.min, constants.max};
}

// ---- Row by row, for the cheap functions that meet a few channels at a time ----

template <Floats Function(Floats, Parameters)>
[[gnu::flatten]] void with_parameters(const Map& map, const MapConstants& constants) {
  const Parameters parameters = parameters_of(constants);
  for_each_row(map, [&](const std::byte* from, std::byte* to, int64_t columns) {
    for_each_quick_vector(columns, [&](int64_t i, auto extent) {
      store(to + 4 * i, Function(load(from + 4 * i, extent), parameters), extent);
    });
  });
}

template <Floats Function(Floats, Floats)>
[[gnu::flatten]] void binary(const Map& map, const MapConstants& constants) {
  const float min = constants.min;
  const float max = constants.max;
  for_each_row_pair(map, [&](const auto& a, const auto& b, std::byte* to, int64_t columns) {
    for_each_quick_vector(columns, [&](int64_t i, auto extent) {
      const Floats result = Function(load(a.at(i), extent), load(b.at(i), extent));
      store(to + 4 * i, clamp(result, min, max), extent);
    });
  });
}

/// Two operators in one pass. Each rounds as it would alone.
template <Floats First(Floats, Floats), Floats Second(Floats, Floats)>
[[gnu::flatten]] void in_turn(const Map& shared, const MapConstants& constants) {
  const Map map = shared;
  const Parameters p = parameters_of(constants);
  for (int64_t row = 0; row < map.rows; ++row) {
    Words spreads[3];
    const InputRow a(map.inputs[0], row, spreads[0]);
    const InputRow b(map.inputs[1], row, spreads[1]);
    const InputRow c(map.inputs[2], row, spreads[2]);
    std::byte* const to = map.output + row * map.output_stride;
    const auto put = [&](int64_t i, auto extent, Floats x, Floats y, Floats z) {
      store(to + 4 * i, clamp(Second(First(x, y), z), p.min, p.max), extent);
    };
    // A plane's scale and shift stay in registers.
    if (!map.inputs[0].repeats && map.inputs[1].repeats && map.inputs[2].repeats) {
      const std::byte* const from = a.at(0);
      const Floats y = load(b.at(0));
      const Floats z = load(c.at(0));
      for_each_quick_vector(map.columns, [&](int64_t i, auto extent) {
        put(i, extent, load(from + 4 * i, extent), y, z);
      });
      continue;
    }
    for_each_quick_vector(map.columns, [&](int64_t i, auto extent) {
      put(i, extent, load(a.at(i), extent), load(b.at(i), extent), load(c.at(i), extent));
    });
  }
}

// ---- Block by block ----

/// How many vectors go through a long formula side by side, to hide its latency.
#if defined(__AVX2__) || defined(ULNA_NEON)
constexpr int several = 4;
#else
constexpr int several = 1;
#endif

/// `Function` takes one vector, or a vector and the parameters.
template <auto Function, int Vectors>
ULNA_INLINE auto unary_block(const MapConstants& constants) {
  return [parameters = parameters_of(constants)](const BlockOperands& at) {
    Floats x[Vectors];
    ULNA_UNROLL
    for (int i = 0; i < Vectors; ++i) {
      x[i] = load(at.from[0] + i * vector_bytes);
      if constexpr (std::is_invocable_v<decltype(Function), Floats>) {
        x[i] = Function(x[i]);
      } else {
        x[i] = Function(x[i], parameters);
      }
    }
    ULNA_UNROLL
    for (int i = 0; i < Vectors; ++i) store(at.to + i * vector_bytes, x[i]);
  };
}

template <auto Function, int Vectors = 1>
constexpr MapKernel unary = blockwise<{Vectors * lanes, 4, {4}}, unary_block<Function, Vectors>>;

template <Floats Function(Floats, Floats)>
ULNA_INLINE auto binary_block(const MapConstants& constants) {
  return [p = parameters_of(constants)](const BlockOperands& at) {
    store(at.to, clamp(Function(load(at.from[0]), load(at.from[1])), p.min, p.max));
  };
}

template <Floats Function(Floats, Floats)>
constexpr MapKernel long_binary = blockwise<{lanes, 4, {4, 4}}, binary_block<Function>>;

/// The rare angles that are too large for `Function` go to the C library's `Exact`.
template <Floats Function(Floats), double Exact(double), int Vectors>
ULNA_INLINE auto angle_block(const MapConstants& /*constants*/) {
  return [](const BlockOperands& at) {
    // As integers, so that a NaN can't hide the others.
    Ints largest{};
    Floats results[Vectors];
    ULNA_UNROLL
    for (int i = 0; i < Vectors; ++i) {
      const Floats x = load(at.from[0] + i * vector_bytes);
      largest = greatest(largest, as<Ints>(abs(x)));
      results[i] = Function(x);
    }
    const bool is_rare = any_above(largest, largest_angle);
    float angles[Vectors * lanes];
    if (is_rare) __builtin_memcpy(angles, at.from[0], sizeof angles);
    ULNA_UNROLL
    for (int i = 0; i < Vectors; ++i) store(at.to + i * vector_bytes, results[i]);
    for (int i = 0; is_rare && i < Vectors * lanes; ++i) {
      if (__builtin_fabsf(angles[i]) > largest_angle) store<float>(at.to + 4 * i, Exact(angles[i]));
    }
  };
}

template <Floats Function(Floats), double Exact(double), int Vectors = several>
constexpr MapKernel of_angle =
    blockwise<{Vectors * lanes, 4, {4}}, angle_block<Function, Exact, Vectors>>;

/// Saturates, and makes NaN 0.
ULNA_INLINE Ints truncated(Floats x) {
  constexpr float limit = 0x1p31F;
  const Ints whole = __builtin_convertvector(abs(x) < limit ? x : Floats{}, Ints);
  return x >= limit ? splat<Ints>(INT32_MAX) : x <= -limit ? splat<Ints>(INT32_MIN) : whole;
}

ULNA_INLINE auto truncate(const MapConstants& /*constants*/) {
  return [](const BlockOperands& at) { store(at.to, truncated(load(at.from[0]))); };
}

ULNA_INLINE auto truncate_to_bytes(const MapConstants& constants) {
  return [encoding = constants.output.encoding](const BlockOperands& at) {
    const auto quarter = [&](int i) {
      const Floats x = clamp(load(at.from[0] + i * vector_bytes), -saturating, saturating);
      return __builtin_convertvector(x >= -saturating ? x : Floats{}, Ints);
    };
    store(at.to, encode(quarter(0), quarter(1), quarter(2), quarter(3), encoding));
  };
}

// clang-format off
double exact_sin(double x) { return __builtin_sin(x); }
double exact_cos(double x) { return __builtin_cos(x); }
double exact_tan(double x) { return __builtin_tan(x); }
Floats negate(Floats x) { return -x; }
Floats sign(Floats x) { return abs(x) > 0 ? with_sign_of(x, floats(1)) : x; }
Floats floor(Floats x) { return round_nearest(x) > x ? round_nearest(x) - 1 : round_nearest(x); }
Floats ceil(Floats x) { return -floor(-x); }
Floats reciprocal(Floats x) { return 1 / x; }
Floats square(Floats x) { return x * x; }
Floats swish(Floats x) { return x / one_plus_exp(-x); }
Floats tan(Floats x) { return sine<false>(x) / sine<true>(x); }
Floats atan(Floats x) { return atan2(x, floats(1)); }
Floats asin(Floats x) { return atan2(x, other_leg(x)); }
Floats acos(Floats x) { return atan2(other_leg(x), x); }
Floats clamped(Floats x, Parameters p) { return clamp(x, p.min, p.max); }
Floats elu(Floats x, Parameters p) { return x < 0 ? p.alpha * expm1_of_negative(x) : x; }
Floats hard_swished(Floats x, Parameters /*p*/) { return hard_swish(x); }
Floats hard_sigmoid(Floats x, Parameters p) { return clamp(polynomial(x, p.alpha, p.beta), 0, 1); }
Floats leaky_relu(Floats x, Parameters p) { return prelu(x, floats(p.alpha)); }
Floats squared_difference(Floats a, Floats b) { return square(a - b); }
Floats divide_into(Floats a, Floats b) { return b / a; }
Floats softsign(Floats x) { return x / (1 + abs(x)); }
Floats affine(Floats x, Parameters p) { return polynomial(x, p.alpha, p.beta); }
Floats thresholded_relu(Floats x, Parameters p) { return x > p.alpha ? x : Floats{}; }
Floats scaled_tanh(Floats x, Parameters p) { return p.alpha * tanh(p.beta * x); }
Floats add(Floats a, Floats b) { return a + b; }
Floats subtract(Floats a, Floats b) { return a - b; }
Floats multiply(Floats a, Floats b) { return a * b; }
Floats divide(Floats a, Floats b) { return a / b; }
// clang-format on

constexpr double slow = 1;

constexpr FloatMap maps[] = {
    {"abs", unary<abs, several>},
    {"negate", unary<negate, several>},
    {"sign", unary<sign>},
    {"ceil", unary<ceil>},
    {"floor", unary<floor>},
    {"round", unary<round_nearest>},
    {"reciprocal", unary<reciprocal>, slow},
    {"sqrt", unary<square_root>, slow},
    {"rsqrt", unary<reciprocal_root, several>, slow},
    {"square", unary<square, several>},
    {"exp", unary<exp, several>, slow},
    {"log", unary<log, several>, slow},
    {"erf", unary<erf, several>, slow},
    {"tanh", unary<tanh, several>, slow},
    {"sigmoid", unary<sigmoid, several>, slow},
    {"softplus", unary<softplus>, slow},
    {"gelu", unary<gelu, several>, slow},
    {"gelu_tanh", unary<gelu_tanh, several>, slow},
    {"swish", unary<swish, several>, slow},
    {"elu", unary<elu, several>, slow},
    {"sin", of_angle<sine<false>, exact_sin>, slow},
    {"cos", of_angle<sine<true>, exact_cos>, slow},
    {"tan", of_angle<tan, exact_tan, 1>, 2 * slow},
    {"asin", unary<asin>, 2 * slow},
    {"acos", unary<acos>, 2 * slow},
    {"atan", unary<atan>, 2 * slow},
    {"sinh", unary<hyperbolic<false>>, 2 * slow},
    {"cosh", unary<hyperbolic<true>>, 2 * slow},
    {"asinh", unary<asinh>, 4 * slow},
    {"acosh", unary<acosh>, 4 * slow},
    {"atanh", unary<atanh>, 4 * slow},
    {"power", long_binary<power>, 8 * slow},
    {"atan2", long_binary<atan2>, 2 * slow},
    {"truncate", blockwise<{lanes, 4, {4}}, truncate>},
    {"truncate_to_bytes", blockwise<{vector_bytes, 1, {4}}, truncate_to_bytes>},
    {"softsign", unary<softsign>, slow},
    {"affine", unary<affine>},
    {"thresholded_relu", unary<thresholded_relu>},
    {"scaled_tanh", unary<scaled_tanh>, slow},
    {"clamp", with_parameters<clamped>},
    {"hard_swish", with_parameters<hard_swished>},
    {"hard_sigmoid", with_parameters<hard_sigmoid>},
    {"leaky_relu", with_parameters<leaky_relu>},
    {"add", binary<add>},
    {"subtract", binary<subtract>},
    {"multiply", binary<multiply>},
    {"divide", binary<divide>},
    {"minimum", binary<strict_minimum>},
    {"maximum", binary<strict_maximum>},
    {"prelu", binary<prelu>},
    {"squared_difference", binary<squared_difference>},
    {"multiply+add", in_turn<multiply, add>},
    {"subtract+multiply", in_turn<subtract, multiply>},
    {"add+divide_into", in_turn<add, divide_into>},
};

}  // namespace

const FloatMaps float_maps{maps, sizeof maps / sizeof *maps};

}  // namespace ulna::kernels::ULNA_ISA
