#include "backends/cpu/kernels/amx/tile_gemm.hpp"
#include "backends/cpu/kernels/amx/tiles.hpp"

ULNA_DECLARE_KERNELS(avx512vnni)
ULNA_DECLARE_KERNELS(avx512bf16)

namespace ulna::kernels::ULNA_ISA {
namespace {

/// The choice depends only on the weights' shape, so that floats don't depend on the threads.
template <class Sum, const DotKernels& Vectors>
[[gnu::flatten]] void gemm(const Gemm& call, const EpilogueParams& epilogue) {
  // A multiply takes as long however few units its tiles have.
  constexpr int fewest_units = 4;
  const int units = tile_units<AmxTiles<Sum>>(call);
  if (units < fewest_units) return Vectors.gemm(call, epilogue);
  TileGemm<AmxTiles<Sum>>(call, epilogue, units).run();
}

DotKernels on_tiles(DotKernels dots, const char* name, decltype(DotKernels::gemm) kernel) {
  dots.name = name;
  dots.gemm = kernel;
  for (int& rows : dots.tile_rows) rows = 2 * AmxTiles<Ints>::most_rows;
  return dots;
}

}  // namespace

DotKernels byte_tiles() {
  return on_tiles(avx512vnni::byte_dots, "i8 amx", gemm<Ints, avx512vnni::byte_dots>);
}

DotKernels bfloat16_tiles() {
  return on_tiles(avx512bf16::bfloat16_dots, "bf16 amx", gemm<Floats, avx512bf16::bfloat16_dots>);
}

}  // namespace ulna::kernels::ULNA_ISA
