#include "backends/cpu/kernels/isa.hpp"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernels.hpp"
#include "base/fail.hpp"
#include "base/parse.hpp"
#include "os/processor.hpp"

ULNA_DECLARE_KERNELS(portable)
ULNA_DECLARE_KERNELS(avx2)
ULNA_DECLARE_KERNELS(avx512)
ULNA_DECLARE_KERNELS(avx512vnni)
ULNA_DECLARE_KERNELS(avx512bf16)
ULNA_DECLARE_KERNELS(neon)
ULNA_DECLARE_KERNELS(dotprod)
ULNA_DECLARE_KERNELS(i8mm)
ULNA_DECLARE_KERNELS(bf16)
ULNA_DECLARE_KERNELS(fp16)

/// The tables of `isa`, with the strips of `codes`, and the `Products` that follow.
#define ULNA_KERNELS(isa, codes, narrower, ...)                                                \
  Kernels {                                                                                    \
    __VA_ARGS__, isa::float_strips, codes::nibble_strips, codes::byte_strips, isa::winograd,   \
        isa::float_maps, isa::byte_maps, isa::folds, isa::moves, isa::attention, isa::fourier, \
        isa::normalization, isa::pooling, isa::recurrent, isa::resampling, isa::unpacked,      \
        isa::largest_magnitude, narrower                                                       \
  }

namespace ulna::kernels {
namespace {

constexpr Kernels portable_set =
    ULNA_KERNELS(portable, portable, nullptr, {portable::float_dots, portable::short_dots});
#if defined(__x86_64__)
constexpr Kernels avx2_set =
    ULNA_KERNELS(avx2, avx2, &portable_set,
                 {.floats = avx2::float_dots, .shorts = avx2::short_dots, .bursts = &avx2::bursts});
constexpr Kernels avx512_set = ULNA_KERNELS(
    avx512, avx512, &avx2_set,
    {.floats = avx512::float_dots, .shorts = avx512::short_dots, .bursts = &avx512::bursts});

constexpr Kernels vnni_set_with(const DotKernels* bfloat16s) {
  return ULNA_KERNELS(avx512, avx512vnni, &avx2_set,
                      {.floats = avx512::float_dots,
                       .shorts = avx512vnni::short_dots,
                       .bytes = &avx512vnni::byte_dots,
                       .bfloat16s = bfloat16s});
}

constexpr Kernels vnni_set = vnni_set_with(nullptr);
constexpr Kernels bf16_set = vnni_set_with(&avx512bf16::bfloat16_dots);
#elif defined(__aarch64__)
/// Best first. The sets are never freed.
std::vector<Isa> detect_aarch64() {
  const ArmExtensions has = ArmExtensions::detect();
  const bool in_order = this_processor().has_in_order_cores();
  Products products{in_order ? neon::in_order_float_dots : neon::float_dots, neon::short_dots};
  products.pairs = &neon::pair_dots;
  std::vector<Isa> isas{{"neon", new ULNA_KERNELS(neon, neon, nullptr, products)}};
  if (!has.dotprod) return isas;

  products.pairs = nullptr;
  products.bytes = in_order ? &dotprod::in_order_byte_dots : &dotprod::byte_dots;
  if (has.fp16) products.float16s = in_order ? &fp16::in_order_float16_dots : &fp16::float16_dots;
  isas.insert(isas.begin(), {"dotprod", new ULNA_KERNELS(neon, dotprod, nullptr, products)});
  if (!has.i8mm) return isas;

  products.bytes = &i8mm::byte_dots;
  if (has.bf16) products.bfloat16s = &bf16::bfloat16_dots;
  isas.insert(isas.begin(), {"i8mm", new ULNA_KERNELS(neon, i8mm, nullptr, products)});
  return isas;
}
#elif defined(__arm__)
constexpr Kernels neon_set =
    ULNA_KERNELS(neon, neon, nullptr, {neon::float_dots, neon::short_dots});
#endif

std::vector<Isa> detect() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back({"avx512vnni", __builtin_cpu_supports("avx512bf16") ? &bf16_set : &vnni_set});
  }
  if (has_avx512) isas.push_back({"avx512", &avx512_set});
  if (has_avx2) isas.push_back({"avx2", &avx2_set});
#elif defined(__aarch64__)
  isas = detect_aarch64();
#elif defined(__arm__)
  if (has_neon()) isas.push_back({"neon", &neon_set});
#endif
  isas.push_back({"portable", &portable_set});
  return isas;
}

}  // namespace

std::span<const Isa> available_isas() {
  // Never destroyed, because another thread may be loading while the process exits.
  static const auto& isas = *new std::vector<Isa>(detect());
  return isas;
}

int lanes_per_cycle(int lanes) {
#if defined(__x86_64__)
  // Zen 4 runs a 512-bit instruction as two halves.
  if (__builtin_cpu_is("amdfam19h")) return 2 * std::min(lanes, 8);
#endif
  return 2 * lanes;
}

bool converts_beside_multiplies() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

const Isa& find_isa(std::string_view name) {
  for (const Isa& isa : available_isas()) {
    if (name.empty() || equals_in_any_case(name, isa.name)) return isa;
  }
  fail(ErrorKind::invalid_argument, "this processor has no instruction set {}; choose from {}",
       quote(name), join(isa_names()));
}

std::vector<std::string> isa_names() {
  std::vector<std::string> names;
  for (const Isa& isa : available_isas()) names.emplace_back(isa.name);
  return names;
}

}  // namespace ulna::kernels
