#include "backends/cpu/kernels/aarch64/in_order.hpp"

// Products whose operands and sums are all float16, at twice the rate of float32. A long sum is
// taken in pieces, which are added in float32. Overflow is left to the caller, who can see its
// flag.

namespace ulna::kernels::ULNA_ISA {
namespace {

constexpr int half_lanes = lanes_of<Halves>;

ULNA_INLINE Halves to_halves(Floats low, Floats high) {
  return vcvt_high_f16_f32(vcvt_f16_f32(low), high);
}

ULNA_INLINE Halves halves(float value) {
  return vdupq_n_f16(static_cast<float16_t>(value));
}

/// An upper bound above the type's range bounds nothing, and mustn't raise the flag of overflow.
ULNA_INLINE float16_t upper_bound(float bound) {
  constexpr float largest = 65504;
  return static_cast<float16_t>(bound > largest ? infinity : bound);
}

/// Gives the float32 totals of one vector of float16 columns the epilogue of any other floats.
template <int Rows>
[[gnu::noinline, gnu::flatten]] void finish_totals(const Floats* totals,
                                                   const EpilogueParams& epilogue,
                                                   const Results& all, const Place& place) {
  const int64_t size = epilogue.gives_float16 ? 2 : 4;
  std::byte* const to = all.data + place.row * all.stride + place.column * size;
  Floats unrounded[Rows][2];
  const Results results{
      .data = epilogue.gives_float16 ? reinterpret_cast<std::byte*>(unrounded) : to,
      .stride = epilogue.gives_float16 ? 2 * vector_bytes : all.stride,
      .channel = all.channel + place.column,
      .columns = place.last,
      .residual = all.residual_columns > 0
                      ? all.residual + place.row * all.residual_stride + place.column * 4
                      : nullptr,
      .residual_stride = all.residual_stride,
      .residual_columns = all.residual_columns - place.column};
  const auto finish = [&]<int Vectors>() ULNA_INLINED {
    const int64_t last = place.last - (Vectors - 1) * lanes;
    const Finisher<Floats> finisher(epilogue, results, last == lanes);
    Floats sums[Rows][Vectors];
    finisher.start(sums, 0);
    unrolled<Rows * Vectors>([&](int i) ULNA_INLINED {
      sums[i / Vectors][i % Vectors] += totals[i / Vectors * 2 + i % Vectors];
    });
    finisher.finish(sums, {0, place.rows, 0, last}, 0);
  };
  place.last > lanes ? finish.template operator()<2>() : finish.template operator()<1>();
  if (!epilogue.gives_float16) return;

  if (place.rows >= Rows && place.last == half_lanes) [[likely]] {
    unrolled<Rows>([&](int r) ULNA_INLINED {
      store(to + r * all.stride, to_halves(unrounded[r][0], unrounded[r][1]));
    });
    return;
  }
  // Lanes that nothing was stored in could raise the flag of overflow.
  for (int64_t r = 0; r < least<int64_t>(place.rows, Rows); ++r) {
    for (int64_t i = 0; i < place.last; ++i)
      store(to + r * all.stride + 2 * i,
            static_cast<float16_t>(unrounded[r][i / lanes][i % lanes]));
  }
}

[[gnu::noinline]] void store_part(const Halves* sums, int64_t vectors, const Results& results,
                                  const Place& place) {
  const int64_t bytes = 2 * ((vectors - 1) * half_lanes + place.last);
  std::byte* to = results.data + place.row * results.stride + 2 * place.column;
  for (int64_t r = 0; r < place.rows; ++r, to += results.stride, sums += vectors)
    __builtin_memcpy(to, sums, bytes);
}

}  // namespace

/// Whether a layer's epilogue is in float16 never depends on how it is cut into tiles, so that its
/// results don't depend on the number of threads.
template <>
class Finisher<Halves> : public FinisherBase<2> {
 public:
  ULNA_INLINE Finisher(const EpilogueParams& epilogue, const Results& results, bool is_whole)
      : FinisherBase(epilogue, results, epilogue.float16_bias),
        min_(-upper_bound(-epilogue.min)),
        max_(upper_bound(epilogue.max)),
        is_whole_(is_whole),
        room_(epilogue.float16_piece_bytes) {}

  template <int Rows, int Vectors, class Add>
  ULNA_INLINE void add_run(Halves (&sums)[Rows][Vectors], int64_t offset, int64_t stop, Add add) {
    do {
      if (room_ == 0) {
        flush(sums);
        start(sums, 0);
      }
      const int64_t bytes = least(stop - offset, room_);
      add(offset, offset + bytes);
      offset += bytes;
      room_ -= bytes;
    } while (offset != stop);
  }

  template <int Rows, int Vectors>
  ULNA_INLINE void finish(Halves (&sums)[Rows][Vectors], const Place& place, int64_t next_column) {
    if (epilogue_.float16_bias == nullptr) {
      flush(sums);
      has_totals_ = false;
      for (int v = 0; v < Vectors; ++v) {
        finish_totals<Rows>(totals_ + 2 * v * Rows, epilogue_, results_,
                            {place.row, place.rows, place.column + v * half_lanes,
                             v + 1 < Vectors ? half_lanes : place.last});
      }
      return start(sums, next_column);
    }
    room_ = epilogue_.float16_piece_bytes;
    const Halves min = vdupq_n_f16(min_);
    const Halves max = vdupq_n_f16(max_);
    const auto floor = [&](Halves x, int /*vector*/) ULNA_INLINED { return vmaxq_f16(min, x); };
    const auto cap = [&](Halves x, int /*vector*/) ULNA_INLINED { return vminq_f16(max, x); };
    const bool is_whole = is_whole_ && place.rows >= Rows;
    if (is_whole && epilogue_.activation == Activation::none) [[likely]]
      return change_and_store(sums, place, next_column, floor, cap);

    if (epilogue_.min != -infinity || epilogue_.max != infinity) {
      change_all(sums, floor);
      change_all(sums, cap);
    }
    activate(sums, place.column);
    if (is_whole) return change_and_store(sums, place, next_column);
    Halves spilt[Rows * Vectors];
    spill(sums, spilt);
    store_part(spilt, Vectors, results_,
               {place.row, least<int64_t>(place.rows, Rows), place.column, place.last});
    start(sums, next_column);
  }

 private:
  template <int Rows, int Vectors>
  ULNA_INLINE void flush(const Halves (&sums)[Rows][Vectors]) {
    static_assert(Rows * Vectors <= most_sums);
    const auto update = [&](auto combine) ULNA_INLINED {
      Floats* total = totals_;
      // Otherwise the compiler would try to keep the totals in registers too.
      asm("" : "+r"(total));
      unrolled<Rows * Vectors>([&](int i) ULNA_INLINED {
        combine(total[0], vcvt_f32_f16(vget_low_f16(sums[i % Rows][i / Rows])));
        combine(total[1], vcvt_high_f32_f16(sums[i % Rows][i / Rows]));
        total += 2;
      });
    };
    has_totals_ ? update([](Floats& total, Floats x) ULNA_INLINED { total += x; })
                : update([](Floats& total, Floats x) ULNA_INLINED { total = x; });
    has_totals_ = true;
    room_ = epilogue_.float16_piece_bytes;
  }

  template <int Rows, int Vectors>
  ULNA_INLINE void activate(Halves (&sums)[Rows][Vectors], int64_t column) const {
    if (epilogue_.activation == Activation::hard_swish) {
      const Halves sixth = halves(1.0F / 6);
      change_all(sums, [&](Halves x, int /*vector*/) ULNA_INLINED {
        return x * vminq_f16(halves(1), vmaxq_f16(Halves{}, x * sixth + halves(0.5F)));
      });
    } else if (epilogue_.activation == Activation::prelu) {
      Floats wide[2 * Vectors];
      load_table(wide, epilogue_.slopes, column);
      change_all(sums, [&](Halves x, int v) ULNA_INLINED {
        return vbslq_f16(vcltzq_f16(x), x * to_halves(wide[2 * v], wide[2 * v + 1]), x);
      });
    }
  }

  static constexpr int most_sums = 20;

  float16_t min_;
  float16_t max_;
  bool is_whole_;
  bool has_totals_ = false;
  /// The bytes of input that the present piece can still take.
  int64_t room_;
  Floats totals_[2 * most_sums];
};

namespace {

struct Float16Unit {
  using Sum = Halves;
  using InnerLoop = ByLane<Packing::numbers, 2>;
  using Taps = FloatTaps<Halves>;
  static constexpr int numbers = 2;
  static constexpr int widest_panel = 4;

  template <int Lane>
  ULNA_INLINE static Halves dot_by_lane(Halves sums, Halves inputs, Halves weights) {
    return multiply_add_by_lane<Lane>(sums, inputs, weights);
  }

  static void stage(const std::byte* from, int64_t count, ByteEncoding /*encoding*/,
                    std::byte* to) {
    int64_t i = 0;
    for (; i + half_lanes <= count; i += half_lanes)
      store(to + 2 * i, to_halves(load(from + 4 * i), load(from + 4 * i + vector_bytes)));
    for (; i < count; ++i) store(to + 2 * i, static_cast<float16_t>(load<float>(from + 4 * i)));
  }
};

}  // namespace

const DotKernels float16_dots = dot_kernels<Float16Unit>("f16");
const DotKernels in_order_float16_dots =
    with_in_order_loop<Float16Unit>(dot_kernels<Float16Unit>("f16"));

}  // namespace ulna::kernels::ULNA_ISA
