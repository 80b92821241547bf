#include "backends/cpu/kernels/nine_taps.hpp"

#include "backends/cpu/kernels/generic/rescale.hpp"
#include "backends/cpu/kernels/simd/x86.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

constexpr int block_channels = 2 * lanes;
constexpr int field_bytes = 2 * vector_bytes;

/// One block of channels, on its way along a line.
template <bool IsSigned, int Stride>
class Slider {
 public:
  ULNA_INLINE Slider(const NineTaps& line, int64_t channel, const std::byte* block)
      : line_(line), block_(block), x_(line.origin), offset_(x_ * line.channels + channel) {
    left_ = next_column<true>();
    if constexpr (Stride == 1) middle_ = next_column<true>();
  }

  /// Gives the next pixel's results, which lack their zero point.
  template <bool MayBePadding>
  ULNA_INLINE Shorts next() {
    if constexpr (Stride == 2) middle_ = next_column<MayBePadding>();
    Halves sums{field(NineTaps::biases, 0), field(NineTaps::biases, 1)};
    add(sums, left_, NineTaps::upper_taps);
    add(sums, middle_, NineTaps::upper_taps + 1);
    add(sums, lower_, NineTaps::lower_taps);
    const Halves right = next_column<MayBePadding>();
    add(sums, right, NineTaps::upper_taps + 2);
    add(sums, lower_, NineTaps::lower_taps + 1);
    left_ = Stride == 1 ? middle_ : right;
    middle_ = right;
    const auto rescaled = [&](Ints x, int half) {
      return nearest_integer(to_floats(x) * as<Floats>(field(NineTaps::multipliers, half)));
    };
    return join_halves({rescaled(sums.low, 0), rescaled(sums.high, 1)});
  }

 private:
  ULNA_INLINE Ints field(int index, int half) const {
    return load<Ints>(block_ + index * field_bytes + half * vector_bytes);
  }

  ULNA_INLINE void add(Halves& sums, Halves pairs, int taps) const {
    sums.low = dot_stored_shorts(sums.low, pairs.low, field(taps, 0));
    sums.high = dot_stored_shorts(sums.high, pairs.high, field(taps, 1));
  }

  /// Gives the pairs of its upper lines, and pairs its last line with that of the column before.
  template <bool MayBePadding>
  ULNA_INLINE Halves next_column() {
    Shorts column[3];
    const bool is_inside =
        !MayBePadding || static_cast<uint64_t>(x_) < static_cast<uint64_t>(line_.width);
    ULNA_UNROLL
    for (int i = 0; i < 3; ++i) {
      column[i] = !is_inside ? splat<Shorts>(line_.padding)
                  : IsSigned ? widen_signed_bytes(line_.lines[i] + offset_)
                             : widen_bytes_to_shorts(line_.lines[i] + offset_);
    }
    ++x_;
    offset_ += line_.channels;
    lower_ = pair_up(last_, column[2]);
    last_ = column[2];
    return pair_up(column[0], column[1]);
  }

  const NineTaps& line_;
  const std::byte* block_;
  int64_t x_;
  int64_t offset_;
  Halves left_{};
  Halves middle_{};
  Halves lower_{};
  Shorts last_{};
};

template <bool IsSigned, int Stride>
[[gnu::noinline, gnu::flatten]] void slide(const NineTaps& shared) {
  // A copy, which the stores can't alias.
  const NineTaps line = shared;
  // The pixels whose windows end within the line.
  const int64_t room = line.width - line.origin - 3;
  const int64_t inside = room < 0 ? 0 : least(room / Stride + 1, line.pixels);
  const std::byte* block = line.blocks;
  for (int64_t next = 0; next < line.channels; next += block_channels) {
    const int64_t channel = least(next, line.channels - block_channels);
    Slider<IsSigned, Stride> slider(line, channel, block);
    block += NineTaps::field_count * field_bytes;
    std::byte* to = line.results + channel;
    const auto put = [&](Shorts first, Shorts second, int count) {
      const Bytes bytes = encode(narrow(first, second, line.encoding.zero_point), line.encoding);
      ULNA_UNROLL
      for (int i = 0; i < count; ++i, to += line.result_stride) store_half(to, bytes, i);
    };
    int64_t done = 0;
    for (; done + 2 <= inside; done += 2) {
      const Shorts first = slider.template next<false>();
      put(first, slider.template next<false>(), 2);
    }
    for (; done < line.pixels; ++done) {
      const Shorts only = slider.template next<true>();
      put(only, only, 1);
    }
  }
}

}  // namespace

void nine_taps(const NineTaps& line) {
  if (line.stride == 1) return (line.is_signed ? slide<true, 1> : slide<false, 1>)(line);
  (line.is_signed ? slide<true, 2> : slide<false, 2>)(line);
}

}  // namespace ulna::kernels::ULNA_ISA
