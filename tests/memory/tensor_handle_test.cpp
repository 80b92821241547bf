#include <array>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/handle_factory.hpp>
#include <ulna/backend/host_handle.hpp>

#include "tests/memory/bare_handle.hpp"
#include "tests/memory/support.hpp"

namespace ulna::test {
namespace {

TEST(Handle, ByDefaultImportsAndExportsNothing) {
  BareHandle handle;
  std::array<std::byte, 64> memory{};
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

}  // namespace
}  // namespace ulna::test
