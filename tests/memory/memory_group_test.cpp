#include <array>
#include <barrier>
#include <thread>

#include <ulna/backend/host_handle.hpp>

#include "tests/memory/support.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

/// Three tensors, of which the first and the last are never live together.
struct Relay {
  explicit Relay(const MemoryManager& manager, int64_t bytes = 1024)
      : group(manager), a({DataType::uint8, {bytes}}), b(a.info()), c(a.info()) {
    a.manage(group);
    b.manage(group);
    a.allocate();
    c.manage(group);
    b.allocate();
    c.allocate();
  }

  MemoryGroup group;
  OwningTensorHandle a;
  OwningTensorHandle b;
  OwningTensorHandle c;
};

TEST(Group, BindsHandlesOnlyWhenAcquiredAndReusesTheirMemory) {
  Relay relay({});
  ASSERT_EQ(relay.group.mappings().size(), 3);
  EXPECT_EQ(relay.group.mappings()[1].handle, &relay.b);
  EXPECT_EQ(relay.a.address(), nullptr);
  const MemoryGroupScope scope(relay.group);
  EXPECT_EQ(relay.a.address(), relay.c.address());
  EXPECT_EQ(std::abs(relay.a.address() - relay.b.address()), 1024);
  EXPECT_THAT([&] { relay.group.acquire(); }, fails_with("already acquired"));
}

TEST(Group, ScopeReleasesOnExceptions) {
  const MemoryManager manager;
  Relay first(manager);
  const auto fail_in_scope = [&] {
    const MemoryGroupScope scope(first.group);
    throw Error(ErrorKind::backend, "lost");
  };
  EXPECT_THAT(fail_in_scope, fails_with("lost"));
  Relay second(manager);
  second.group.acquire();
  EXPECT_EQ(manager.pool->arena_count(), 1);
}

TEST(Group, RefusesLifetimesOutOfOrder) {
  MemoryGroup group;
  OwningTensorHandle handle({DataType::uint8, {4}});
  handle.manage(group);
  EXPECT_THAT([&] { handle.manage(group); }, fails_with("already managed"));
  EXPECT_THAT([&] { group.acquire(); }, fails_with("has not ended"));
  handle.allocate();
  EXPECT_THAT([&] { handle.allocate(); }, fails_with("already ended"));
}

TEST(Group, NotesLifetimesByItsClock) {
  MemoryGroup group;
  const TensorInfo info{DataType::uint8, {64}};
  OwningTensorHandle a(info);
  OwningTensorHandle b(info);
  group.advance_to(3);
  a.manage(group);
  group.advance_to(7);
  a.allocate();
  b.manage(group);
  group.advance_to(2);
  b.allocate();
  EXPECT_THAT(group.lifetimes(), ElementsAre(FieldsAre(64, 3, 7), FieldsAre(64, 8, 8)));
}

TEST(Group, TurnsToBlobsOnlyWhenOneBufferWouldBeTooLarge) {
  const auto allocator = std::make_shared<CountingAllocator>();
  allocator->largest = 2048;
  EXPECT_THAT(Relay({.allocator = allocator}).group.plan().buffers, ElementsAre(2048));
  allocator->largest = 2047;
  EXPECT_THAT(Relay({.allocator = allocator}).group.plan().buffers, ElementsAre(1024, 1024));
}

/// Its buffers are numbers, and not memory at all.
struct Tickets final : Allocator {
  std::shared_ptr<void> allocate(size_t /*bytes*/, size_t /*alignment*/) override {
    return std::make_shared<int>(++issued);
  }
  int issued = 0;
};

struct TicketHandle final : TensorHandle {
  const TensorInfo& info() const override { return description; }
  const Shape& strides() const override { return steps; }
  std::byte* map(bool /*blocking*/) override { return nullptr; }
  void unmap() override {}
  void bind(const MemoryRegion& region) override { ticket = *static_cast<int*>(region.buffer); }

  TensorInfo description{DataType::uint8, {1 << 29}};
  Shape steps{1};
  int ticket = 0;
};

TEST(Group, ServesDeviceMemoryThatTheHostCannotTouch) {
  MemoryGroup group({.allocator = std::make_shared<Tickets>(), .strategy = MemoryStrategy::blobs});
  std::array<TicketHandle, 2> handles;
  for (TicketHandle& handle : handles) handle.manage(group);
  for (TicketHandle& handle : handles) handle.allocate();
  const MemoryGroupScope scope(group);
  EXPECT_THAT((std::array{handles[0].ticket, handles[1].ticket}), ElementsAre(1, 2));
}

TEST(Pool, GroupsThatTakeTurnsNeedOnlyTheLargestArena) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const MemoryManager manager{.allocator = allocator};
  Relay small(manager, 1024);
  Relay large(manager, 4096);
  for (int turn = 0; turn < 6; ++turn) {
    Relay& relay = turn % 2 == 0 ? small : large;
    const MemoryGroupScope scope(relay.group);
    std::fill_n(relay.b.address(), relay.b.storage_bytes(), std::byte{1});
  }
  EXPECT_EQ(allocator->calls, 2);
  EXPECT_EQ(allocator->live_bytes, 8192);
  EXPECT_EQ(manager.pool->reserved_bytes(), 8192);

  small.group.acquire();
  manager.pool->trim();
  EXPECT_EQ(allocator->live_bytes, 8192);
  small.group.release();
  manager.pool->trim();
  EXPECT_EQ(allocator->live_bytes, 0);
  EXPECT_EQ(manager.pool->arena_count(), 0);
  small.group.acquire();
  EXPECT_EQ(allocator->live_bytes, 2048);
}

TEST(Pool, GivesBackArenasThatRecentRunsFindFarTooLarge) {
  const MemoryManager manager;
  constexpr size_t large_bytes = size_t{16} << 20;
  Relay small(manager, 1024);
  Relay large(manager, large_bytes);
  Relay other(manager, large_bytes);
  const auto run = [](Relay& relay, int times) {
    for (int i = 0; i < times; ++i) {
      const MemoryGroupScope scope(relay.group);
      relay.b.address()[relay.b.storage_bytes() - 1] = std::byte{1};
    }
  };
  for (int frame = 0; frame < 10; ++frame) {
    run(large, 1);
    run(small, 30);
    EXPECT_EQ(manager.pool->reserved_bytes(), 2 * large_bytes);
  }
  {
    // A second thread leaves a second arena, which no later run takes.
    const MemoryGroupScope scope(other.group);
    run(large, 1);
  }
  EXPECT_EQ(manager.pool->reserved_bytes(), 4 * large_bytes);
  run(small, 65);
  EXPECT_EQ(manager.pool->reserved_bytes(), 2048);
  run(large, 1);
  EXPECT_EQ(manager.pool->reserved_bytes(), 2 * large_bytes);
}

TEST(Pool, RecoversFromAFullAllocator) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const MemoryManager manager{.allocator = allocator};
  Relay relay(manager);
  allocator->limit = 100;
  EXPECT_THAT([&] { relay.group.acquire(); }, fails_with("no room for 2048 bytes"));
  allocator->limit = 2048;
  relay.group.acquire();
  EXPECT_EQ(manager.pool->arena_count(), 1);
  EXPECT_EQ(manager.pool->reserved_bytes(), 2048);
}

TEST(Pool, GivesEachThreadAnArenaOfItsOwn) {
  constexpr int count = 8;
  const MemoryManager manager;
  std::barrier all_acquired(count);
  const auto work = [&](uint8_t mark) {
    Relay relay(manager, 64 << mark);
    for (int round = 0; round < 200; ++round) {
      if (round % 50 == 1) manager.pool->trim();
      const MemoryGroupScope scope(relay.group);
      *relay.a.mutable_data<uint8_t>() = mark;
      if (round % 50 == 49) all_acquired.arrive_and_wait();
      EXPECT_EQ(*relay.a.data<uint8_t>(), mark);
    }
  };
  {
    std::vector<std::jthread> threads(count);
    for (int mark = 0; mark < count; ++mark) threads[mark] = std::jthread(work, mark);
  }
  EXPECT_GE(manager.pool->arena_count(), count);
}

}  // namespace
}  // namespace ulna::test
