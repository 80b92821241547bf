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

/// The tables of `isa`, with the products of the extensions that it has.
#define ULNA_KERNELS(isa, pairs, codes, bytes, bursts, bfloat16s, narrower)                       \
  Kernels {                                                                                       \
    isa::float_dots, pairs::short_dots, bytes, bursts, bfloat16s, isa::float_strips,              \
        codes::nibble_strips, codes::byte_strips, isa::winograd, isa::float_maps, isa::byte_maps, \
        isa::folds, isa::moves, isa::attention, isa::fourier, isa::normalization, isa::pooling,   \
        isa::recurrent, isa::resampling, isa::unpacked, isa::largest_magnitude, narrower          \
  }

namespace ulna::kernels {
namespace {

constexpr Kernels portable_set =
    ULNA_KERNELS(portable, portable, portable, nullptr, nullptr, nullptr, nullptr);
#if defined(__x86_64__)
constexpr Kernels avx2_set =
    ULNA_KERNELS(avx2, avx2, avx2, nullptr, &avx2::bursts, nullptr, &portable_set);
constexpr Kernels avx512_set =
    ULNA_KERNELS(avx512, avx512, avx512, nullptr, &avx512::bursts, nullptr, &avx2_set);
constexpr Kernels vnni_set = ULNA_KERNELS(avx512, avx512vnni, avx512vnni, &avx512vnni::byte_dots,
                                          nullptr, nullptr, &avx2_set);
constexpr Kernels bf16_set = ULNA_KERNELS(avx512, avx512vnni, avx512vnni, &avx512vnni::byte_dots,
                                          nullptr, &avx512bf16::bfloat16_dots, &avx2_set);
#elif defined(__aarch64__)
constexpr Kernels neon_set = ULNA_KERNELS(neon, neon, neon, nullptr, nullptr, nullptr, nullptr);
constexpr Kernels dotprod_set =
    ULNA_KERNELS(neon, neon, dotprod, &dotprod::byte_dots, nullptr, nullptr, nullptr);
constexpr Kernels i8mm_set =
    ULNA_KERNELS(neon, neon, i8mm, &i8mm::byte_dots, nullptr, nullptr, nullptr);
constexpr Kernels bf16_set =
    ULNA_KERNELS(neon, neon, i8mm, &i8mm::byte_dots, nullptr, &bf16::bfloat16_dots, nullptr);
#elif defined(__arm__)
constexpr Kernels neon_set = ULNA_KERNELS(neon, neon, neon, nullptr, nullptr, nullptr, nullptr);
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
  const ArmExtensions has = ArmExtensions::detect();
  if (has.dotprod && has.i8mm) isas.push_back({"i8mm", has.bf16 ? &bf16_set : &i8mm_set});
  if (has.dotprod) isas.push_back({"dotprod", &dotprod_set});
  isas.push_back({"neon", &neon_set});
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
