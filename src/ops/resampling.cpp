#include <algorithm>
#include <cmath>
#include <vector>

#include <ulna/backend/ops/resampling.hpp>

#include "base/arithmetic.hpp"
#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/windows.hpp"

namespace ulna::op {
namespace {

/// The rows and the columns.
std::array<MovingSampling, 2> samplings_of(const Resize& op, const Inputs& in) {
  const auto read = [&](std::string_view name, int64_t Sampling::* member) {
    return in.attribute(name, Shape{op.rows.*member, op.columns.*member});
  };
  const Extents size = read("size", &Sampling::size);
  const Extents step = read("step", &Sampling::step);
  const Extents offset = read("offset", &Sampling::offset);
  const Extents denominator = read("denominator", &Sampling::denominator);
  return {{{size[0], step[0], offset[0], denominator[0]},
           {size[1], step[1], offset[1], denominator[1]}}};
}

void check_sampling(const MovingSampling& sampling, Extent extent) {
  check_model(sampling.size >= 0, "can't resize to {}", sampling.size);
  check_model(extent > 0 || sampling.size == 0, "can't resize an empty image");
  check_model(sampling.denominator > 0, "the denominator {} should be positive",
              sampling.denominator);
  // This throws if the last position would overflow.
  static_cast<void>(sampling.size * sampling.step + sampling.offset);
}

/// LiteRT's blend multiplies the positions, or their denominators, along both axes by a pixel. Each
/// of these products throws if it would overflow.
void check_blend(const MovingSampling& rows, const MovingSampling& columns, const Extents& image) {
  static_cast<void>(image[1] * rows.denominator);
  static_cast<void>(image[2] * columns.denominator);
  static_cast<void>(rows.denominator * columns.denominator * UINT16_MAX);
  static_cast<void>(rows.size * rows.step * (columns.size * columns.step));
}

/// Calls `visit(output pixel, the image's first row, row sample, column sample)` for each pixel.
template <class Visit>
void for_each_sample(const Resize& op, const Shape& input, Visit visit) {
  int64_t pixel = 0;
  for (int64_t image = 0; image < input[0]; ++image) {
    for (int64_t y = 0; y < op.rows.size; ++y) {
      const Sample row = sample_at(op.rows, y, input[1]);
      for (int64_t x = 0; x < op.columns.size; ++x) {
        visit(pixel++, image * input[1], row, sample_at(op.columns, x, input[2]));
      }
    }
  }
}

void resize_nearest(const Resize& op, const Tensor& input, const Tensor& output) {
  const Shape& shape = input.shape();
  const size_t size = shape[3] * size_of(input.type());
  std::byte* to = output.mutable_bytes().data();
  for_each_sample(op, shape, [&](int64_t pixel, int64_t top, Sample row, Sample column) {
    const int64_t source = (top + row.low) * shape[2] + column.low;
    std::copy_n(input.bytes().data() + source * size, size, to + pixel * size);
  });
}

template <class Real>
Real interpolate(Real a, Real b, double fraction) {
  return fraction == 0 ? a : a + (b - a) * static_cast<Real>(fraction);
}

/// `Real` is float for integers, whose formula is fixed, and double for floats.
template <class Real>
void resize_linear(const Context& context, const Resize& op, const Tensor& input,
                   const Tensor& output) {
  const Shape& shape = input.shape();
  const std::vector<double> values = load_all<double>(context, input);
  std::vector<double> results(shape[3]);
  for_each_sample(op, shape, [&](int64_t pixel, int64_t top, Sample row, Sample column) {
    for (int64_t channel = 0; channel < shape[3]; ++channel) {
      const auto along_row = [&](int64_t y) {
        const double* line = values.data() + (top + y) * shape[2] * shape[3] + channel;
        return interpolate<Real>(line[column.low * shape[3]], line[column.high * shape[3]],
                                 column.fraction);
      };
      const Real result = interpolate(along_row(row.low), along_row(row.high), row.fraction);
      results[channel] = std::is_same_v<Real, float> ? std::rint(result) : result;
    }
    store(context, output, pixel * shape[3], std::span(results));
  });
}

}  // namespace

Results infer(const Resize& op, const Inputs& in) {
  in.expect(1);
  check_rank(in[0], 4);
  check_not_per_channel(in[0]);
  const DataType type = in[0].type;
  check_type(in[0], op.kind == ResizeKind::nearest || is_float(type) || is_8_bit(type) ||
                        type == DataType::int16);
  const Extents& shape = in[0].shape;
  const auto [rows, columns] = samplings_of(op, in);
  check_sampling(rows, shape[1]);
  check_sampling(columns, shape[2]);
  if (!is_float(type) && op.kind == ResizeKind::linear && op.rounding != Rounding::nearest_even)
    check_blend(rows, columns, shape);
  return {in[0].with({shape[0], rows.size, columns.size, shape[3]})};
}

void evaluate(const Context& context, const Resize& op, Tensors in, Tensors out) {
  if (op.kind == ResizeKind::nearest) return resize_nearest(op, in[0], out[0]);
  if (is_float(in[0].type())) return resize_linear<double>(context, op, in[0], out[0]);
  if (op.rounding == Rounding::nearest_even)
    return resize_linear<float>(context, op, in[0], out[0]);
  fixed_point::resize_linear(context, op, in[0], out[0]);
}

Family resampling_family() {
  return family_of<Resize>();
}

}  // namespace ulna::op
