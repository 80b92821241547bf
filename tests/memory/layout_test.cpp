#include <array>
#include <cstring>

#include <ulna/backend/layout.hpp>

#include "tests/memory/support.hpp"

namespace ulna::test {
namespace {

Quantization scaled(const std::vector<float>& scales, int axis) {
  return {scales, std::vector<int32_t>(scales.size()), axis};
}

TEST(Layout, PermuteMovesElementsAndTheQuantisedAxis) {
  const Tensor tensor({DataType::int8, {1, 2, 3}, scaled({1, 2, 3}, 2)});
  std::ranges::copy(std::array{0, 1, 2, 3, 4, 5}, tensor.mutable_values<int8_t>().begin());
  const Tensor moved = permute(tensor, {2, 0, 1});
  EXPECT_EQ(moved.info(), (TensorInfo{DataType::int8, {3, 1, 2}, scaled({1, 2, 3}, 0)}));
  EXPECT_TRUE(std::ranges::equal(moved.values<int8_t>(), std::array{0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(std::ranges::equal(permute(tensor, {}).bytes(), tensor.bytes()));
  EXPECT_THAT([&] { permute(tensor, {0, 1, 1}); }, fails_with("each axis"));
}

TEST(Layout, DepthwiseWeightsConvertBetweenAllLayoutsInAllTypes) {
  constexpr int multiplier = 2;
  constexpr int inputs = 3;
  constexpr int taps = 4 * 5;
  const std::array<Shape, 3> shapes{Shape{2, 3, 4, 5}, {1, 4, 5, 6}, {1, 6, 4, 5}};
  for (int type = 0; type <= static_cast<int>(DataType::boolean); ++type) {
    const size_t element = size_of(DataType(type));
    std::vector<Tensor> layouts;
    layouts.reserve(shapes.size());
    for (const Shape& shape : shapes) layouts.emplace_back(DataType(type), shape);
    for (int n = 0; n < multiplier * inputs * taps; ++n) {
      const int channel = n / taps % inputs * multiplier + n / (inputs * taps);
      const std::array places{n, n % taps * inputs * multiplier + channel,
                              channel * taps + n % taps};
      for (size_t i = 0; i < 3; ++i)
        std::memset(&layouts[i].mutable_bytes()[places[i] * element], n, element);
    }
    for (int pair = 0; pair < 9; ++pair) {
      const Tensor converted = convert_depthwise(layouts[pair / 3], DepthwiseLayout(pair / 3),
                                                 DepthwiseLayout(pair % 3), multiplier);
      EXPECT_EQ(converted.info(), layouts[pair % 3].info());
      EXPECT_TRUE(std::ranges::equal(converted.bytes(), layouts[pair % 3].bytes())) << pair;
    }
  }
}

TEST(Layout, DepthwiseScalesFollowTheirChannels) {
  const auto split = DepthwiseLayout::multiplier_first;
  const auto last = DepthwiseLayout::channels_last;
  const std::array cases{std::pair{scaled({1, 2}, 0), scaled({1, 2, 1, 2, 1, 2}, 3)},
                         std::pair{scaled({1, 2, 3}, 1), scaled({1, 1, 2, 2, 3, 3}, 3)},
                         std::pair{scaled({1, 2, 3, 4}, 2), scaled({1, 2, 3, 4}, 1)}};
  for (const auto& [split_scales, last_scales] : cases) {
    const TensorInfo a{DataType::int8, {2, 3, 4, 5}, split_scales};
    const TensorInfo b{DataType::int8, {1, 4, 5, 6}, last_scales};
    EXPECT_EQ(convert_depthwise(a, split, last, 2), b);
    EXPECT_EQ(convert_depthwise(b, last, split, 2), a);
  }
  const TensorInfo distinct{DataType::int8, {1, 4, 5, 6}, scaled({1, 2, 3, 4, 5, 6}, 3)};
  EXPECT_EQ(
      convert_depthwise(distinct, last, DepthwiseLayout::channels_first, 2).quantization.axis(), 1);
  EXPECT_THAT([&] { convert_depthwise(distinct, last, split, 2); }, fails_with("has no axis"));
  EXPECT_THAT([&] { convert_depthwise(distinct, last, split, 4); }, fails_with("multiplier 4"));
}

TEST(Layout, ReversesAxisMasks) {
  EXPECT_EQ(reverse_axis_mask(0b0011, 4), 0b1100);
  EXPECT_EQ(reverse_axis_mask(0b11001, 3), 0b100);
  EXPECT_EQ(reverse_axis_mask(1, 32), 1U << 31);
  EXPECT_EQ(reverse_axis_mask(7, 0), 0);
}

}  // namespace
}  // namespace ulna::test
