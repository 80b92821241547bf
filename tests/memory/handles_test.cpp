#include <array>
#include <cstring>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/handle_factory.hpp>
#include <ulna/backend/host_handle.hpp>
#include <ulna/backend/layout.hpp>
#include <ulna/backend/profiler.hpp>

#include "tests/memory/support.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;

const TensorInfo floats_2x3{DataType::float32, {2, 3}};

/// Overrides only what it must, and counts its mappings.
class BareHandle final : public TensorHandle {
 public:
  const TensorInfo& info() const override { return floats_2x3; }
  const Shape& strides() const override { return strides_; }
  std::byte* map(bool /*blocking*/) override {
    ++mapped;
    return reinterpret_cast<std::byte*>(values.data());
  }
  void unmap() override { --mapped; }

  int mapped = 0;
  std::array<float, 6> values{};

 private:
  Shape strides_{12, 4};
};

TEST(Handle, ByDefaultImportsAndExportsNothing) {
  BareHandle handle;
  std::array<std::byte, 64> memory{};
  EXPECT_EQ(handle.import_sources(), MemorySource::none);
  EXPECT_FALSE(handle.import(ExternalMemory::host(memory.data(), memory.size())));
  EXPECT_FALSE(handle.export_as(MemorySource::host));
  EXPECT_EQ(handle.parent(), nullptr);
  EXPECT_EQ(handle.storage_bytes(), 24);
}

TEST(Handle, ScopedMapUnmapsOnExceptions) {
  BareHandle handle;
  const auto fail_while_mapped = [&] {
    const ScopedMap map(handle);
    throw Error(ErrorKind::backend, std::to_string(handle.mapped) + " mapping");
  };
  EXPECT_THAT(fail_while_mapped, fails_with("1 mapping"));
  EXPECT_EQ(handle.mapped, 0);
}

TEST(Handle, UnmanagedAllocatesAtOnceFromItsAllocator) {
  const auto allocator = std::make_shared<CountingAllocator>();
  {
    OwningTensorHandle handle(floats_2x3, allocator);
    EXPECT_EQ(handle.strides(), Shape({12, 4}));
    EXPECT_THAT([&] { handle.map(true); }, fails_with("has no memory yet"));
    handle.allocate();
    EXPECT_NE(handle.mutable_data<float>(), nullptr);
    EXPECT_EQ(allocator->live_bytes, 24);
    EXPECT_THAT([&] { handle.data<int32_t>(); }, fails_with("can't be accessed as int32"));
  }
  EXPECT_EQ(allocator->live_bytes, 0);
}

TEST(Handle, ReadOnlyRefusesWrites) {
  ReadOnlyTensorHandle handle(Tensor({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6}));
  BareHandle source;
  EXPECT_EQ(handle.data<float>()[4], 5);
  EXPECT_THAT([&] { handle.mutable_data<float>(); }, fails_with("read-only"));
  EXPECT_THAT([&] { copy_tensor(source, handle); }, fails_with("read-only"));
  EXPECT_THAT([&] { handle.allocate(); }, fails_with("can't allocate"));
}

TEST(Handle, SubTensorFollowsPassthroughToEachBuffer) {
  PassthroughTensorHandle whole(floats_2x3);
  HostTensorHandle column(whole, {DataType::float32, {2}}, 8, {12});
  EXPECT_EQ(column.parent(), &whole);
  for (std::array<float, 6> buffer : {std::array<float, 6>{}, {1, 2, 3, 4, 5, 6}}) {
    whole.wrap(reinterpret_cast<std::byte*>(buffer.data()));
    EXPECT_EQ(column.data<float>(), &buffer[2]);
  }
  EXPECT_THAT([&] { whole.allocate(); }, fails_with("can't allocate"));
  EXPECT_THAT([&] { HostTensorHandle(whole, column.info(), 12, {12}); }, fails_with("doesn't fit"));
  EXPECT_THAT([&] { HostTensorHandle(whole, column.info(), 8, {-12}); }, fails_with("doesn't fit"));
}

TEST(Handle, ImportsHostMemoryThatFits) {
  OwningTensorHandle handle(floats_2x3);
  handle.allocate();
  const std::byte* const own = handle.address();
  alignas(float) std::array<std::byte, 28> memory{};
  EXPECT_FALSE(handle.import(ExternalMemory::host(memory.data(), 20)));
  EXPECT_FALSE(handle.import(ExternalMemory::host(memory.data() + 1, 24)));
  EXPECT_EQ(handle.address(), own);
  EXPECT_TRUE(handle.import(ExternalMemory::host(memory.data(), 24)));
  EXPECT_EQ(handle.address(), memory.data());
  handle.unimport();
  EXPECT_EQ(handle.address(), own);
}

TEST(Handle, ImportsADmaBufThroughAMemfd) {
  const int descriptor = memfd_create("tensor", 0);
  const std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  constexpr off_t offset = 4100;
  ASSERT_EQ(pwrite(descriptor, values.data(), 24, offset), 24);

  OwningTensorHandle handle(floats_2x3);
  EXPECT_FALSE(handle.import(ExternalMemory::dma_buf(-1, 0, 24)));
  EXPECT_FALSE(handle.import(ExternalMemory::dma_buf(descriptor, offset + 4, 24)));
  EXPECT_FALSE(handle.import(ExternalMemory::dma_buf(descriptor, 2, 24)));
  EXPECT_FALSE(handle.import(ExternalMemory::dma_buf(descriptor, 0, 20)));
  ASSERT_TRUE(handle.import(ExternalMemory::dma_buf(descriptor, offset, 24)));
  {
    const ScopedMap map(handle);
    EXPECT_EQ(handle.data<float>()[5], 6);
    handle.mutable_data<float>()[0] = 9;
  }
  handle.unimport();
  EXPECT_EQ(handle.address(), nullptr);
  float written = 0;
  EXPECT_EQ(pread(descriptor, &written, 4, offset), 4);
  EXPECT_EQ(written, 9);

  const int read_only = open(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), O_RDONLY);
  ASSERT_TRUE(handle.import(ExternalMemory::dma_buf(read_only, offset, 24)));
  EXPECT_FALSE(handle.writable());
  handle.unimport();
  close(read_only);
  close(descriptor);
}

TEST(FactoryRegistry, IgnoresNullAndRepeatsAndFindsPairs) {
  HandleFactoryRegistry registry;
  const TensorHandleFactory* const host = registry.find(host_factory_id);
  registry.add(nullptr);
  registry.add(HandleFactoryRegistry().factories().front());
  registry.pair("device", "host");
  EXPECT_EQ(registry.factories().size(), 1);
  EXPECT_EQ(registry.import_factory_for("host"), host);
  EXPECT_EQ(registry.import_factory_for("device"), host);
  EXPECT_EQ(registry.import_factory_for("other"), nullptr);
  EXPECT_EQ(registry.find("other"), nullptr);
}

// ---- Copies ----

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

// ---- Layouts ----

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
