#include "backends/cpu/kernels/isa.hpp"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/kernels.hpp"
#include "base/fail.hpp"
#include "base/parse.hpp"
#include "os/processor.hpp"

ULNA_DECLARE_KERNELS(portable)
ULNA_DECLARE_KERNELS(avx2)
ULNA_DECLARE_KERNELS(avxvnni)
ULNA_DECLARE_KERNELS(avx512)
ULNA_DECLARE_KERNELS(avx512vnni)
ULNA_DECLARE_KERNELS(avx512bf16)
ULNA_DECLARE_KERNELS(amx)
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
/// The products that every x86 set has, and those that bytes need without VNNI.
#define ULNA_X86_PRODUCTS(isa)                                                                 \
  Products {                                                                                   \
    .floats = isa::float_dots, .shorts = isa::short_dots, .bursts = &isa::bursts,              \
    .gathered = &isa::gathered, .nine_taps = isa::nine_taps, .float_quads = &isa::float_quads, \
    .short_quads = &isa::short_quads                                                           \
  }

Products with_vnni(const Products& base, const DotKernels& shorts, const DotKernels& bytes) {
  return {.floats = base.floats,
          .shorts = shorts,
          .bytes = &bytes,
          .float_quads = base.float_quads,
          .short_quads = base.short_quads,
          .has_quick_shorts = true};
}

/// Best first, but for AMX, which has run only in an emulator. The sets are never freed.
std::vector<Isa> detect_x86() {
  const X86Extensions has = X86Extensions::detect();
  std::vector<Isa> isas;
  if (!has.avx2) return isas;
  const auto add = [&](std::string_view name, const Kernels& set) {
    return isas.insert(isas.begin(), {name, new Kernels(set)})->kernels;
  };
  const Kernels* const plain =
      add("avx2", ULNA_KERNELS(avx2, avx2, &portable_set, ULNA_X86_PRODUCTS(avx2)));
  const Kernels* half = plain;
  if (has.avx_vnni) {
    const Products products = with_vnni(*plain, avxvnni::short_dots, avxvnni::byte_dots);
    half = add("avxvnni", ULNA_KERNELS(avx2, avxvnni, &portable_set, products));
  }
  if (!has.avx512) return isas;

  const Kernels* const wide =
      add("avx512", ULNA_KERNELS(avx512, avx512, plain, ULNA_X86_PRODUCTS(avx512)));
  if (!has.avx512_vnni) return isas;

  Products products = with_vnni(*wide, avx512vnni::short_dots, avx512vnni::byte_dots);
  if (has.avx512_bf16) products.bfloat16s = &avx512bf16::bfloat16_dots;
  add("avx512vnni", ULNA_KERNELS(avx512, avx512vnni, half, products));
  if (!has.amx || !has.avx512_bf16) return isas;

  products.has_quick_shorts = false;
  products.bytes = new DotKernels(amx::byte_tiles());
  products.bfloat16s = new DotKernels(amx::bfloat16_tiles());
  isas.insert(isas.begin() + 1,
              {"amx", new ULNA_KERNELS(avx512, avx512vnni, half, products), request_amx});
  return isas;
}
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
  isas = detect_x86();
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
    if (!name.empty() && !equals_in_any_case(name, isa.name)) continue;
    return isa.request == nullptr || isa.request() ? isa : available_isas().front();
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
