#include "base/data_type.hpp"
#include "tests/backends/table/cases.hpp"

namespace ulna::test {

Shape Draw::any_shape() {
  Shape shape;
  for (int64_t axis = between(0, 3); axis > 0; --axis) shape.push_back(between(1, 7));
  // Some are large enough for several threads.
  shape.insert(between(0, shape.rank()), chance(0.1) ? between(500, 900) : channels());
  return shape;
}

Window Draw::window(const Shape& image, int64_t largest) {
  Window window = Window::dense({1, 1});
  const int64_t common = one_of<int64_t>({1, 3, 3, 5, 7, 0});
  const int64_t stride = one_of({1, 1, 2, 0});
  for (int axis = 0; axis < 2; ++axis) {
    window.size[axis] = common > 0 ? std::min(common, largest) : between(1, largest);
    window.stride[axis] = stride > 0 ? stride : between(1, 3);
    window.dilation[axis] = chance(0.2) ? between(2, 4) : 1;
    const int64_t reach = window.reach(axis);
    window.pad_before[axis] = between(0, reach / 2);
    const int64_t missing = reach - image[axis + 1] - window.pad_before[axis];
    window.pad_after[axis] = std::max(between(0, reach / 2), missing);
  }
  return window;
}

Encoding Draw::quantized(DataType type, float scale) {
  const auto lowest = static_cast<int64_t>(lowest_value(type));
  const int64_t zero_point =
      is_8_bit(type) ? lowest + one_of<int64_t>({0, 128, between(0, 255)}) : 0;
  return {type, {scale, static_cast<int32_t>(zero_point)}};
}

Bounds Draw::bounds(const Encoding& encoding) {
  if (chance()) return {};
  if (!encoding.quantization) return {0, chance() ? 1 : HUGE_VAL};
  if (chance()) return {.min = static_cast<double>(encoding.quantization.zero_point())};
  return {lowest_value(encoding.type) + static_cast<double>(between(0, 60)),
          highest_value(encoding.type) - static_cast<double>(between(0, 60))};
}

}  // namespace ulna::test
