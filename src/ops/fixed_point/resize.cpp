#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/elements.hpp"

namespace ulna::fixed_point {
namespace {

/// The two inputs that one output reads along an axis, and how far it lies towards the second.
template <class Weight>
struct Neighbours {
  int64_t first;
  int64_t second;
  Weight fraction;
};

/// The fraction counts units of `1 / sampling.denominator`.
Neighbours<int64_t> exact_neighbours(const Sampling& sampling, int64_t index, int64_t extent) {
  const int64_t position = std::clamp<int64_t>(index * sampling.step + sampling.offset, 0,
                                               (extent - 1) * sampling.denominator);
  const int64_t first = position / sampling.denominator;
  return {first, std::min(first + 1, extent - 1), position % sampling.denominator};
}

Neighbours<float> float_neighbours(const Sampling& sampling, int64_t index, int64_t extent) {
  const float scale = static_cast<float>(sampling.step) / static_cast<float>(sampling.denominator);
  const float centre = sampling.offset == 0 ? 0.0F : 0.5F;
  const float position = (static_cast<float>(index) + centre) * scale - centre;
  const auto inside = [&](float place) {
    return static_cast<int64_t>(std::clamp<double>(place, 0, static_cast<double>(extent - 1)));
  };
  const int64_t first = inside(std::floor(position));
  return {first, inside(std::ceil(position)), position - static_cast<float>(first)};
}

/// The four pixels round one output pixel.
struct Corners {
  int64_t top_left;
  int64_t top_right;
  int64_t bottom_left;
  int64_t bottom_right;
};

int64_t blend(const op::Resize& op, const Corners& at, int64_t down, int64_t across) {
  const int64_t up = op.rows.denominator - down;
  const int64_t back = op.columns.denominator - across;
  const int64_t sum = (at.top_left * back + at.top_right * across) * up +
                      (at.bottom_left * back + at.bottom_right * across) * down;
  return pool_average(sum, op.rows.denominator * op.columns.denominator);
}

int64_t blend(const op::Resize& /*op*/, const Corners& at, float down, float across) {
  const float sum = static_cast<float>(at.top_left) * (1 - down) * (1 - across) +
                    static_cast<float>(at.bottom_left) * down * (1 - across) +
                    static_cast<float>(at.top_right) * (1 - down) * across +
                    static_cast<float>(at.bottom_right) * down * across;
  return static_cast<int64_t>(std::clamp(sum + 0.5F, 0.0F, 255.0F));
}

template <class Weight>
void resize(const Context& context, const op::Resize& op, const Tensor& input, const Tensor& output,
            Neighbours<Weight> (*neighbours)(const Sampling&, int64_t, int64_t)) {
  const int64_t height = input.shape()[1];
  const int64_t width = input.shape()[2];
  const int64_t channels = input.shape()[3];
  const std::vector<int64_t> pixels = op::load_all<int64_t>(context, input);

  std::vector<int64_t> results;
  context.require_room(output.size(), sizeof(int64_t));
  results.reserve(output.size());
  for (int64_t row = 0; row < input.shape()[0] * op.rows.size; ++row) {
    const auto y = neighbours(op.rows, row % op.rows.size, height);
    const int64_t image = row / op.rows.size * height;
    const int64_t* top = &pixels[(image + y.first) * width * channels];
    const int64_t* bottom = &pixels[(image + y.second) * width * channels];
    for (int64_t column = 0; column < op.columns.size; ++column) {
      const auto x = neighbours(op.columns, column, width);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t left = x.first * channels + channel;
        const int64_t right = x.second * channels + channel;
        const Corners corners{top[left], top[right], bottom[left], bottom[right]};
        results.push_back(blend(op, corners, y.fraction, x.fraction));
      }
    }
  }
  op::store_all(context, output, results);
}

}  // namespace

void resize_linear(const Context& context, const op::Resize& op, const Tensor& input,
                   const Tensor& output) {
  if (output.size() == 0) return;
  if (input.type() == DataType::uint8) return resize(context, op, input, output, float_neighbours);
  resize(context, op, input, output, exact_neighbours);
}

}  // namespace ulna::fixed_point
