#include <array>
#include <cstring>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/host_handle.hpp>
#include <ulna/backend/profiler.hpp>

#include "tests/memory/bare_handle.hpp"
#include "tests/memory/support.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;

/// A tensor whose axes lie in any order, with gaps, and some backwards.
struct Scattered {
  Scattered(Random& random, DataType type) {
    Shape shape;
    for (int rank = random.between(0, 5); rank > 0; --rank) {
      shape.push_back(random.one_in(30) ? 0 : random.between(1, 4));
    }
    Shape strides = shape;
    Shape order = random.permutation(shape.rank());
    if (!random.one_in(3)) std::ranges::sort(order, std::greater{});
    const auto element = static_cast<int64_t>(size_of(type));
    int64_t size = element;
    for (const int64_t axis : order) {
      if (random.one_in(4)) size += element * random.between(1, 3);
      const bool backwards = random.one_in(8) && shape[axis] > 0;
      strides[axis] = backwards ? -size : size;
      if (backwards) origin += size * (shape[axis] - 1);
      size *= std::max<int64_t>(shape[axis], 1);
    }
    for (int64_t i = 0; i < size; ++i) bytes.push_back(std::byte(random.between(0, 255)));
    whole = std::make_unique<PassthroughTensorHandle>(TensorInfo{DataType::uint8, {size}});
    whole->wrap(bytes.data());
    handle = std::make_unique<HostTensorHandle>(*whole, TensorInfo{type, shape}, origin, strides);
  }

  /// Where the element is whose indices, innermost first, are the base-4 digits of `digits`.
  std::optional<int64_t> position(int digits) const {
    int64_t at = origin;
    for (int axis = handle->shape().rank() - 1; axis >= 0; --axis, digits /= 4) {
      if (digits % 4 >= handle->shape()[axis]) return std::nullopt;
      at += digits % 4 * handle->strides()[axis];
    }
    return digits == 0 ? std::optional(at) : std::nullopt;
  }

  std::vector<std::byte> bytes;
  int64_t origin = 0;
  std::unique_ptr<PassthroughTensorHandle> whole;
  std::unique_ptr<HostTensorHandle> handle;
};

TEST(Copy, MatchesANaiveLoopOnRandomShapesAndStrides) {
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const DataType type =
        random.pick(std::array{DataType::int8, DataType::float16, DataType::int64});
    const Scattered from(random, type);
    const Scattered to(random, type);
    std::vector<std::byte> expected = to.bytes;
    for (int digits = 0; digits < 1024; ++digits) {
      const auto source = from.position(digits);
      const auto target = to.position(digits);
      if (source && target) std::memcpy(&expected[*target], &from.bytes[*source], size_of(type));
    }
    copy_tensor(*from.handle, *to.handle);
    ASSERT_EQ(to.bytes, expected) << "seed " << seed;
  }
}

std::vector<size_t> calls_to_copy(const Shape& shape, const Shape& from_strides,
                                  const Shape& to_strides) {
  OwningTensorHandle from({DataType::int8, shape}, from_strides);
  OwningTensorHandle to({DataType::int8, shape}, to_strides);
  from.allocate();
  to.allocate();
  std::vector<size_t> counts;
  copy_tensor(from, to,
              [&](std::byte*, const std::byte*, size_t count) { counts.push_back(count); });
  return counts;
}

TEST(Copy, MakesTheFewestCalls) {
  EXPECT_THAT(calls_to_copy({2, 3, 4}, {12, 4, 1}, {12, 4, 1}), ElementsAre(24));
  EXPECT_THAT(calls_to_copy({2, 3, 4}, {12, 4, 1}, {16, 4, 1}), ElementsAre(12, 12));
  EXPECT_THAT(calls_to_copy({2, 1, 4}, {4, 99, 1}, {4, 4, 1}), ElementsAre(8));
  EXPECT_THAT(calls_to_copy({2, 3}, {1, 2}, {1, 2}), ElementsAre(6));
  EXPECT_THAT(calls_to_copy({2, 2}, {1, 2}, {2, 1}), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(calls_to_copy({}, {}, {}), ElementsAre(1));
  EXPECT_THAT(calls_to_copy({3, 0}, {0, 1}, {0, 1}), ElementsAre());
}

TEST(Copy, ConvertsThroughTheCallersFunctionAndShowsItsMappings) {
  ReadOnlyTensorHandle from(Tensor({2, 2}, std::vector<int8_t>{1, -2, 3, -4}));
  BareHandle to;
  EXPECT_THAT([&] { copy_tensor(from, to); }, fails_with("needs a copy function"));
  Profiler profiler;
  const auto widen = [](std::byte* target, const std::byte* source, size_t count) {
    std::copy_n(reinterpret_cast<const int8_t*>(source), count, reinterpret_cast<float*>(target));
  };
  copy_tensor(from, to, widen, &profiler);
  EXPECT_THAT(to.values, ElementsAre(1, -2, 0, 3, -4, 0));
  EXPECT_EQ(to.mapped, 0);
  EXPECT_EQ(
      std::ranges::count(profiler.events(), ProfileEvent::Kind::buffer_sync, &ProfileEvent::kind),
      4);
}

class RemoteHandle final : public BareHandle, private Transfers {
 public:
  Transfers* transfers() override { return this; }

  int transferred = 0;

 private:
  void upload(std::span<const std::byte> from) override {
    ++transferred;
    std::memcpy(values.data(), from.data(), from.size());
  }
  void download(std::span<std::byte> to) override {
    ++transferred;
    std::memcpy(to.data(), values.data(), to.size());
  }
};

TEST(Copy, TransfersOnlyAWholeDenseTensor) {
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  std::array<float, 6> result{};
  RemoteHandle remote;
  copy_in(std::as_bytes(std::span(values)), remote);
  copy_out(remote, std::as_writable_bytes(std::span(result)));
  EXPECT_EQ(result, values);
  EXPECT_EQ(remote.transferred, 2);

  ReadOnlyTensorHandle row(Tensor({1, 3}, std::vector<float>{7, 8, 9}));
  copy_tensor(row, remote);
  OwningTensorHandle transposed(floats_2x3, Shape{4, 8});
  transposed.allocate();
  copy_tensor(remote, transposed);
  EXPECT_THAT(std::span(transposed.data<float>(), 6), ElementsAre(7, 4, 8, 5, 9, 6));
  EXPECT_EQ(remote.transferred, 2);
}

TEST(Copy, GoesInThroughPairsOfHandlesAndOut) {
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  OwningTensorHandle padded(floats_2x3, Shape{64, 4});
  allocate_and_copy(std::as_bytes(std::span(values)), padded);
  BareHandle first;
  BareHandle second;
  const std::array<TensorHandle*, 2> inputs{&padded, &first};
  const std::array<TensorHandle*, 2> outputs{&first, &second};
  CopyWorkload().run({inputs, outputs});
  std::array<float, 6> result{};
  copy_out(second, std::as_writable_bytes(std::span(result)));
  EXPECT_EQ(result, values);
  EXPECT_THAT([&] { copy_in({}, first); }, fails_with("takes 24 bytes"));
}

}  // namespace
}  // namespace ulna::test
