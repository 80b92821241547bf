#include "backends/cpu/kernels/unpacked.hpp"

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

using DoubleLanes [[gnu::vector_size(vector_bytes)]] = double;

/// The rows of `b` that are read side by side.
constexpr int streams = 4;

template <class T>
struct Unpacked {
  using Vector = std::conditional_t<std::is_same_v<T, float>, Floats, DoubleLanes>;
  /// In the 32-bit lanes that `for_each_vector` counts.
  static constexpr int64_t width = sizeof(T) / 4;

  ULNA_INLINE static Vector read(const std::byte* row, int64_t lane, auto extent) {
    return as<Vector>(load(row + 4 * lane, extent));
  }
  ULNA_INLINE static Vector add_product(Vector sums, Vector a, Vector b) {
    if constexpr (std::is_same_v<T, float>) {
      return multiply_add(a, b, sums);
    } else {
      return sums + a * b;
    }
  }

  /// Adds `Count` rows of `b` from `first` on to one row of sums, each times its element of `a`.
  template <int Count>
  ULNA_INLINE static void add_rows(const UnpackedProduct& call, int64_t row, int64_t first) {
    Vector factors[Count];
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) {
      factors[i] = splat<Vector>(load<T>(call.a + row * call.a_stride + (first + i) * sizeof(T)));
    }
    std::byte* const sums = call.sums + row * call.sums_stride;
    const std::byte* const b = call.b + first * call.b_stride;
    for_each_vector(call.columns * width, [&](int64_t lane, auto extent) {
      Vector sum = read(sums, lane, extent);
      ULNA_UNROLL
      for (int i = 0; i < Count; ++i)
        sum = add_product(sum, factors[i], read(b + i * call.b_stride, lane, extent));
      store(sums + 4 * lane, sum, extent);
    });
  }

  [[gnu::flatten]] static void plain(const UnpackedProduct& given) {
    const UnpackedProduct call = given;
    for (int64_t first = 0; first < call.depth;) {
      const bool is_whole = first + streams <= call.depth;
      for (int64_t row = 0; row < call.rows; ++row)
        is_whole ? add_rows<streams>(call, row, first) : add_rows<1>(call, row, first);
      first += is_whole ? streams : 1;
    }
  }

  ULNA_INLINE static T total(Vector sums) {
    if constexpr (std::is_same_v<T, float>) {
      return fold_lanes(sums, [](Floats a, Floats b) { return a + b; })[0];
    } else {
      T sum = 0;
      for (int i = 0; i < lanes / width; ++i) sum += sums[i];
      return sum;
    }
  }

  [[gnu::flatten]] static void transposed(const UnpackedProduct& given) {
    const UnpackedProduct call = given;
    for (int64_t first = 0; first < call.columns; first += streams) {
      // The last column stands in for any that are missing.
      const int64_t count = least<int64_t>(call.columns - first, streams);
      const std::byte* b[streams];
      ULNA_UNROLL
      for (int i = 0; i < streams; ++i)
        b[i] = call.b + (first + least<int64_t>(i, count - 1)) * call.b_stride;
      for (int64_t row = 0; row < call.rows; ++row) {
        Vector sums[streams]{};
        for_each_vector(call.depth * width, [&](int64_t lane, auto extent) {
          const Vector a = read(call.a + row * call.a_stride, lane, extent);
          ULNA_UNROLL
          for (int i = 0; i < streams; ++i)
            sums[i] = add_product(sums[i], a, read(b[i], lane, extent));
        });
        T* const to = reinterpret_cast<T*>(call.sums + row * call.sums_stride) + first;
        ULNA_UNROLL
        for (int i = 0; i < streams; ++i) {
          if (i < count) to[i] += total(sums[i]);
        }
      }
    }
  }
};

}  // namespace

const UnpackedKernels unpacked{{Unpacked<float>::plain, Unpacked<float>::transposed},
                               {Unpacked<double>::plain, Unpacked<double>::transposed}};

}  // namespace ulna::kernels::ULNA_ISA
