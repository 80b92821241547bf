#include "backends/cpu/kernels/generic/map_rows.hpp"
#include "backends/cpu/kernels/generic/math.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

struct Parameters {
  float alpha;
  float beta;
  float min;
  float max;
};

template <Floats Function(Floats, Parameters)>
[[gnu::flatten]] void with_parameters(const Map& map, const MapConstants& constants) {
  const Parameters parameters{constants.alpha, constants.beta, constants.min, constants.max};
  for_each_row(map, [&](const std::byte* from, std::byte* to, int64_t columns) {
    for_each_vector(columns, [&](int64_t i, auto extent) {
      store(to + 4 * i, Function(load(from + 4 * i, extent), parameters), extent);
    });
  });
}

template <Floats Function(Floats)>
Floats without_parameters(Floats x, Parameters /*parameters*/) {
  return Function(x);
}

template <Floats Function(Floats)>
constexpr MapKernel unary = with_parameters<without_parameters<Function>>;

template <Floats Function(Floats, Floats)>
[[gnu::flatten]] void binary(const Map& map, const MapConstants& constants) {
  const float min = constants.min;
  const float max = constants.max;
  for_each_row_pair<WordRow>(
      map, [&](const auto& a, const auto& b, std::byte* to, int64_t columns) {
        for_each_vector(columns, [&](int64_t i, auto extent) {
          const Floats result = Function(load(a.at(i), extent), load(b.at(i), extent));
          store(to + 4 * i, clamp(result, min, max), extent);
        });
      });
}

// clang-format off
Floats negate(Floats x) { return -x; }
Floats floor(Floats x) { return round_nearest(x) > x ? round_nearest(x) - 1 : round_nearest(x); }
Floats ceil(Floats x) { return -floor(-x); }
Floats reciprocal(Floats x) { return 1 / x; }
Floats rsqrt(Floats x) { return 1 / square_root(x); }
Floats square(Floats x) { return x * x; }
Floats swish(Floats x) { return x * sigmoid(x); }

Floats clamped(Floats x, Parameters p) { return clamp(x, p.min, p.max); }
Floats elu(Floats x, Parameters p) { return x < 0 ? p.alpha * expm1_of_negative(-abs(x)) : x; }
Floats hard_sigmoid(Floats x, Parameters p) { return clamp(polynomial(x, p.alpha, p.beta), 0, 1); }
Floats leaky_relu(Floats x, Parameters p) { return prelu(x, floats(p.alpha)); }

Floats add(Floats a, Floats b) { return a + b; }
Floats subtract(Floats a, Floats b) { return a - b; }
Floats multiply(Floats a, Floats b) { return a * b; }
Floats divide(Floats a, Floats b) { return a / b; }
// clang-format on

constexpr double slow = 1;

constexpr FloatMap maps[] = {
    {"abs", unary<abs>},
    {"negate", unary<negate>},
    {"ceil", unary<ceil>},
    {"floor", unary<floor>},
    {"round", unary<round_nearest>},
    {"reciprocal", unary<reciprocal>, slow},
    {"sqrt", unary<square_root>, slow},
    {"rsqrt", unary<rsqrt>, slow},
    {"square", unary<square>},
    {"clamp", with_parameters<clamped>},
    {"exp", unary<exp>, slow},
    {"log", unary<log>, slow},
    {"erf", unary<erf>, slow},
    {"tanh", unary<tanh>, slow},
    {"sigmoid", unary<sigmoid>, slow},
    {"softplus", unary<softplus>, slow},
    {"gelu", unary<gelu>, slow},
    {"gelu_tanh", unary<gelu_tanh>, slow},
    {"swish", unary<swish>, slow},
    {"elu", with_parameters<elu>, slow},
    {"sin", unary<sine<0>>, slow},
    {"cos", unary<sine<1>>, slow},
    {"hard_swish", unary<hard_swish>},
    {"hard_sigmoid", with_parameters<hard_sigmoid>},
    {"leaky_relu", with_parameters<leaky_relu>},
    {"add", binary<add>},
    {"subtract", binary<subtract>},
    {"multiply", binary<multiply>},
    {"divide", binary<divide>},
    {"minimum", binary<strict_minimum>},
    {"maximum", binary<strict_maximum>},
    {"prelu", binary<prelu>},
};

}  // namespace

const FloatMaps float_maps{maps, sizeof maps / sizeof *maps};

}  // namespace ulna::kernels::ULNA_ISA
