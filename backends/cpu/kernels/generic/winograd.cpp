#include "backends/cpu/kernels/generic/stored_sums.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

constexpr int side = Winograd::inputs;

// The interpolation points are zero, infinity, and these with both signs. They lose less precision
// than the usual 1 and 2.
constexpr float near = 0.625F;
constexpr float far = 1.5F;
constexpr float near2 = near * near;
constexpr float far2 = far * far;
static_assert(near2 * far2 == Winograd::first_tap_divisor);

ULNA_INLINE Floats plus(Floats sum, float factor, Floats x) {
  return multiply_add(floats(factor), x, sum);
}

ULNA_INLINE void weight_line(const Floats (&g)[3], Floats (&to)[side]) {
  const auto at = [&](float point, float other) {
    return plus(plus(g[0], point, g[1]), point * point, g[2]) *
           (1 / (2 * point * point * (point * point - other * other)));
  };
  to[0] = g[0] * (1 / (near2 * far2));
  to[1] = at(near, far);
  to[2] = at(-near, far);
  to[3] = at(far, near);
  to[4] = at(-far, near);
  to[5] = g[2];
}

ULNA_INLINE void input_line(const Floats (&d)[side], Floats (&to)[side]) {
  const Floats near_even = plus(d[4], -far2, d[2]);
  const Floats near_odd = plus(d[3], -far2, d[1]);
  const Floats far_even = plus(d[4], -near2, d[2]);
  const Floats far_odd = plus(d[3], -near2, d[1]);
  to[0] = plus(plus(d[4], -(near2 + far2), d[2]), near2 * far2, d[0]);
  to[1] = plus(near_even, near, near_odd);
  to[2] = plus(near_even, -near, near_odd);
  to[3] = plus(far_even, far, far_odd);
  to[4] = plus(far_even, -far, far_odd);
  to[5] = plus(plus(d[5], -(near2 + far2), d[3]), near2 * far2, d[1]);
}

ULNA_INLINE void output_line(const Floats (&m)[side], Floats (&to)[Winograd::outputs]) {
  const Floats near_even = m[1] + m[2];
  const Floats near_odd = m[1] - m[2];
  const Floats far_even = m[3] + m[4];
  const Floats far_odd = m[3] - m[4];
  to[0] = m[0] + near_even + far_even;
  to[1] = plus(near * near_odd, far, far_odd);
  to[2] = plus(near2 * near_even, far2, far_even);
  to[3] = plus(plus(m[5], near * near2, near_odd), far * far2, far_odd);
}

// Integers use the points 1 and 2, and each line of their transforms scales by 24 in all. An int16
// holds an input of 255 times 100, and a weight of 255 times 49.

ULNA_INLINE void weight_line(const Shorts (&g)[3], Shorts (&to)[side]) {
  to[0] = 6 * g[0];
  to[1] = -(g[0] + g[2] + g[1]);
  to[2] = -(g[0] + g[2] - g[1]);
  to[3] = g[0] + 4 * g[2] + 2 * g[1];
  to[4] = g[0] + 4 * g[2] - 2 * g[1];
  to[5] = 6 * g[2];
}

ULNA_INLINE void input_line(const Shorts (&d)[side], Shorts (&to)[side]) {
  const Shorts near_even = d[4] - 4 * d[2];
  const Shorts near_odd = d[3] - 4 * d[1];
  const Shorts far_even = d[4] - d[2];
  const Shorts far_odd = d[3] - d[1];
  to[0] = far_even + 4 * (d[0] - d[2]);
  to[1] = near_even + near_odd;
  to[2] = near_even - near_odd;
  to[3] = far_even + 2 * far_odd;
  to[4] = far_even - 2 * far_odd;
  to[5] = d[5] - d[3] - 4 * far_odd;
}

ULNA_INLINE void output_line(const Words (&m)[side], Words (&to)[Winograd::outputs]) {
  const Words near_even = 4 * (m[1] + m[2]);
  const Words near_odd = 4 * (m[1] - m[2]);
  const Words far_even = m[3] + m[4];
  const Words far_odd = m[3] - m[4];
  to[0] = m[0] + near_even + far_even;
  to[1] = near_odd + 2 * far_odd;
  to[2] = near_even + 4 * far_even;
  to[3] = near_odd + 8 * far_odd + 4 * m[5];
}

ULNA_INLINE Floats unscaled(Floats sums) {
  return sums;
}

ULNA_INLINE Ints unscaled(Words sums) {
  constexpr uint32_t inverse_of_9 = 0x38E38E39;
  return as<Ints>(sums * inverse_of_9) >> 6;
}

/// Applies `Line` down the columns of the square `read(row, column)`, then along its rows, each of
/// which goes to `write(row, values)`.
template <class Vector, int From, int To, void Line(const Vector (&)[From], Vector (&)[To]),
          class Read, class Write>
ULNA_INLINE void transform(Read read, Write write) {
  Vector half_done[To][From];
  ULNA_UNROLL
  for (int column = 0; column < From; ++column) {
    Vector before[From];
    Vector after[To];
    ULNA_UNROLL
    for (int row = 0; row < From; ++row) before[row] = read(row, column);
    Line(before, after);
    ULNA_UNROLL
    for (int row = 0; row < To; ++row) half_done[row][column] = after[row];
  }
  ULNA_UNROLL
  for (int row = 0; row < To; ++row) {
    Vector after[To];
    Line(half_done[row], after);
    write(row, after);
  }
}

/// Stores the rows of a square in consecutive planes.
ULNA_INLINE auto plane_writer(std::byte* to, int64_t stride) {
  return [to, stride](int /*row*/, const auto& values) mutable {
    ULNA_UNROLL
    for (int column = 0; column < side; ++column, to += stride) store(to, values[column]);
  };
}

template <class Vector, class Number>
[[gnu::flatten]] void transform_weights(const Number* from, int64_t count, Number* to) {
  for (int64_t i = 0; i < count; i += vector_bytes / sizeof(Number)) {
    const auto read = [&](int row, int column) {
      return load<Vector>(from + (3 * row + column) * count + i);
    };
    transform<Vector, 3, side, weight_line>(
        read, plane_writer(reinterpret_cast<std::byte*>(to + i), sizeof(Number) * count));
  }
}

/// For one vector of channels. `read` takes the address of a pixel.
template <class Vector, class Read>
ULNA_INLINE void transform_tile(const Winograd::Input& input, int64_t tile, Read read,
                                std::byte* to, int64_t plane_stride) {
  const int64_t origin = input.origin + tile * Winograd::outputs;
  const auto read_or_pad = [&](int row, int column) {
    const int64_t x = origin + column;
    if (input.lines[row] == nullptr || x < 0 || x >= input.width) return Vector{};
    return read(input.lines[row] + x * input.pixel_stride);
  };
  transform<Vector, side, side, input_line>(read_or_pad, plane_writer(to, plane_stride));
}

[[gnu::flatten]] void transform_floats(const Winograd::Input& shared, const Winograd::Planes& to) {
  const Winograd::Input input = shared;
  const Winograd::Planes planes = to;
  for (int64_t tile = 0; tile < input.tiles; ++tile) {
    for_each_vector(input.channels, [&](int64_t channel, auto extent) {
      const auto read = [&](const std::byte* pixel) { return load(pixel + 4 * channel, extent); };
      transform_tile<Floats>(input, tile, read,
                             planes.data + tile * planes.tile_stride + 4 * channel,
                             planes.plane_stride);
    });
  }
}

/// There are at least enough channels to fill a vector.
[[gnu::flatten]] void transform_bytes(const Winograd::Input& shared, const Winograd::Planes& to) {
  const Winograd::Input input = shared;
  const Winograd::Planes planes = to;
  const auto flip = splat<Shorts>(input.encoding.flip);
  const auto zero_point = splat<Shorts>(input.encoding.zero_point);
  for (int64_t tile = 0; tile < input.tiles; ++tile) {
    for (int64_t next = 0; next < input.channels; next += 2 * lanes) {
      // The last vector overlaps the one before.
      const int64_t channel = least<int64_t>(next, input.channels - 2 * lanes);
      const auto read = [&](const std::byte* pixel) {
        return (widen_bytes_to_shorts(pixel + channel) ^ flip) - zero_point;
      };
      transform_tile<Shorts>(input, tile, read,
                             planes.data + tile * planes.tile_stride + 2 * channel,
                             planes.plane_stride);
    }
  }
}

template <class Vector>
[[gnu::flatten]] void transform_output(const Winograd::Planes& from, const Winograd::Output& output,
                                       const EpilogueParams& epilogue) {
  using Sum = decltype(unscaled(Vector{}));
  constexpr int size = Winograd::outputs;
  const Winograd::Planes planes = from;
  const int64_t channels = output.lines[0].columns;
  for (int64_t pixel = 0; pixel < output.pixels; pixel += size) {
    for (int64_t channel = 0; channel < channels; channel += lanes) {
      const std::byte* first = planes.data + pixel / size * planes.tile_stride + 4 * channel;
      const auto read = [&](int row, int column) {
        return load<Vector>(first + (row * side + column) * planes.plane_stride);
      };
      transform<Vector, side, size, output_line>(read, [&](int row, const Vector(&sums)[size]) {
        if (row >= output.line_count) return;
        Tile<Sum, size, 1> tile(epilogue, output.lines[row], channel);
        ULNA_UNROLL
        for (int i = 0; i < size; ++i) {
          tile.at(i, 0) = as<Sum>(as<Vector>(tile.at(i, 0)) + as<Vector>(unscaled(sums[i])));
        }
        finish_tile(tile, pixel, output.pixels - pixel, least<int64_t>(channels - channel, lanes));
      });
    }
  }
}

}  // namespace

const Winograd winograd{.float_weights = transform_weights<Floats>,
                        .integer_weights = transform_weights<Shorts>,
                        .floats = {transform_floats, transform_output<Floats>},
                        .integers = {transform_bytes, transform_output<Words>}};

}  // namespace ulna::kernels::ULNA_ISA
