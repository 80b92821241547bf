#include <array>
#include <barrier>
#include <thread>

#include <ulna/backend/host_handle.hpp>
#include <ulna/backend/planner.hpp>

#include "tests/memory/support.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;

constexpr std::array strategies{MemoryStrategy::offsets, MemoryStrategy::blobs,
                                MemoryStrategy::no_reuse};

std::vector<Lifetime> random_lifetimes(Random& random, int count, int longest) {
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < count; ++i) {
    const int first = random.between(0, count);
    const size_t bytes = random.one_in(10) ? 0 : random.between(1, 1 << random.between(2, 18));
    lifetimes.push_back({bytes, first, first + random.between(0, longest)});
  }
  return lifetimes;
}

bool any_pair_collides(std::span<const Lifetime> lifetimes, const MemoryPlan& plan) {
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const auto [a, b] = std::pair(lifetimes[i], lifetimes[j]);
      const auto [p, q] = std::pair(plan.placements[i], plan.placements[j]);
      if (std::max(a.first, b.first) <= std::min(a.last, b.last) && p.buffer == q.buffer &&
          std::max(p.offset, q.offset) < std::min(p.offset + a.bytes, q.offset + b.bytes)) {
        return true;
      }
    }
  }
  return false;
}

TEST(Planner, EveryStrategyKeepsRandomLifetimesApart) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const auto lifetimes = random_lifetimes(random, random.between(0, 60), random.between(0, 20));
    const size_t alignment = size_t{1} << random.between(0, 8);
    for (const MemoryStrategy strategy : strategies) {
      const MemoryPlan plan = plan_memory(lifetimes, strategy, alignment);
      ASSERT_FALSE(any_pair_collides(lifetimes, plan)) << "seed " << seed;
      validate_memory_plan(lifetimes, plan, alignment);
      EXPECT_GE(plan.total_bytes(), peak_live_bytes(lifetimes));
      if (strategy == MemoryStrategy::offsets) continue;
      for (const Placement& placement : plan.placements) EXPECT_EQ(placement.offset, 0);
    }
  }
}

TEST(Planner, StrategiesDifferAsNamed) {
  const std::array<Lifetime, 4> chain{{{6400, 0, 1}, {64, 1, 2}, {3200, 2, 3}, {3200, 3, 4}}};
  EXPECT_EQ(peak_live_bytes(chain), 6464);
  EXPECT_THAT(plan_memory(chain, MemoryStrategy::offsets, 64).buffers, ElementsAre(6464));
  EXPECT_THAT(plan_memory(chain, MemoryStrategy::blobs, 64).buffers, ElementsAre(6400, 3200));
  EXPECT_EQ(plan_memory(chain, MemoryStrategy::no_reuse, 64).total_bytes(), 12864);
}

TEST(Planner, PacksAnyChainTightly) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    std::vector<Lifetime> chain(60);
    for (int i = 0; i < 60; ++i) chain[i] = {size_t(random.between(1, 100)) << 12, i, i + 1};
    const size_t arena = plan_memory(chain, MemoryStrategy::offsets, 64).total_bytes();
    EXPECT_LE(arena * 100, peak_live_bytes(chain) * 105) << "seed " << seed;
  }
}

TEST(Planner, CopesWithThousandsLiveAtOnce) {
  Random random(1);
  const auto lifetimes = random_lifetimes(random, 50'000, 20'000);
  const MemoryPlan plan = plan_memory(lifetimes, MemoryStrategy::offsets, 64);
  validate_memory_plan(lifetimes, plan, 64);
  EXPECT_LE(plan.total_bytes() * 100, peak_live_bytes(lifetimes) * 110);
}

TEST(Planner, RefusesNonsense) {
  const auto plan = [](const std::vector<Lifetime>& lifetimes, size_t alignment) {
    return [=] { plan_memory(lifetimes, MemoryStrategy::offsets, alignment); };
  };
  EXPECT_THAT(plan({{1, 0, 0}}, 48), fails_with("power of two"));
  EXPECT_THAT(plan({{1, 1, 0}}, 64), fails_with("can't start at 1 and end at 0"));
  EXPECT_THAT(plan({{SIZE_MAX, 0, 0}}, 64), fails_with("more memory than can be addressed"));
}

TEST(Validator, AgreesWithAPairwiseCheckOnDamagedPlans) {
  int collisions = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    Random random(seed);
    const auto lifetimes = random_lifetimes(random, 12, 4);
    MemoryPlan plan = plan_memory(lifetimes, random.pick(strategies), 1);
    Placement& moved = plan.placements[random.between(0, 11)];
    moved = random.pick(plan.placements);
    moved.offset += random.between(0, 40);
    for (size_t& bytes : plan.buffers) bytes += 1 << 20;

    const auto validate = [&] { validate_memory_plan(lifetimes, plan, 1); };
    if (any_pair_collides(lifetimes, plan)) {
      ++collisions;
      EXPECT_THAT(validate, fails_with("overlap")) << "seed " << seed;
    } else {
      EXPECT_NO_THROW(validate()) << "seed " << seed;
    }
  }
  EXPECT_GT(collisions, 100);
}

TEST(Validator, ChecksEachPlacement) {
  const auto validate = [](const MemoryPlan& plan) {
    return [=] { validate_memory_plan(std::array{Lifetime{10, 0, 0}}, plan, 4); };
  };
  EXPECT_THAT(validate({{16}, {}}), fails_with("0 placements"));
  EXPECT_THAT(validate({{16}, {{1, 0}}}), fails_with("only 1"));
  EXPECT_THAT(validate({{16}, {{0, 2}}}), fails_with("not aligned"));
  EXPECT_THAT(validate({{16}, {{0, 8}}}), fails_with("overruns"));
}

// ---- Groups and pools ----

/// Three tensors, of which the first and the last are never live together.
struct Chain {
  explicit Chain(const MemoryManager& manager, int64_t bytes = 1024)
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
  Chain chain({});
  ASSERT_EQ(chain.group.mappings().size(), 3);
  EXPECT_EQ(chain.group.mappings()[1].handle, &chain.b);
  EXPECT_EQ(chain.a.address(), nullptr);
  const MemoryGroupScope scope(chain.group);
  EXPECT_EQ(chain.a.address(), chain.c.address());
  EXPECT_EQ(std::abs(chain.a.address() - chain.b.address()), 1024);
  EXPECT_THAT([&] { chain.group.acquire(); }, fails_with("already acquired"));
}

TEST(Group, ScopeReleasesOnExceptions) {
  const MemoryManager manager;
  Chain first(manager);
  const auto fail_in_scope = [&] {
    const MemoryGroupScope scope(first.group);
    throw Error(ErrorKind::backend, "lost");
  };
  EXPECT_THAT(fail_in_scope, fails_with("lost"));
  Chain second(manager);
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

  TensorInfo description{DataType::uint8, {1 << 30}};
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
  Chain small(manager, 1024);
  Chain large(manager, 4096);
  for (int turn = 0; turn < 6; ++turn) {
    Chain& chain = turn % 2 == 0 ? small : large;
    const MemoryGroupScope scope(chain.group);
    std::fill_n(chain.b.address(), chain.b.storage_bytes(), std::byte{1});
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
  Chain small(manager, 1024);
  Chain large(manager, large_bytes);
  Chain other(manager, large_bytes);
  const auto run = [](Chain& chain, int times) {
    for (int i = 0; i < times; ++i) {
      const MemoryGroupScope scope(chain.group);
      chain.b.address()[chain.b.storage_bytes() - 1] = std::byte{1};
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
  Chain chain(manager);
  allocator->limit = 100;
  EXPECT_THAT([&] { chain.group.acquire(); }, fails_with("no room for 2048 bytes"));
  allocator->limit = 2048;
  chain.group.acquire();
  EXPECT_EQ(manager.pool->arena_count(), 1);
  EXPECT_EQ(manager.pool->reserved_bytes(), 2048);
}

TEST(Pool, GivesEachThreadAnArenaOfItsOwn) {
  constexpr int count = 8;
  const MemoryManager manager;
  std::barrier all_acquired(count);
  const auto work = [&](uint8_t mark) {
    Chain chain(manager, 64 << mark);
    for (int round = 0; round < 200; ++round) {
      if (round % 50 == 1) manager.pool->trim();
      const MemoryGroupScope scope(chain.group);
      *chain.a.mutable_data<uint8_t>() = mark;
      if (round % 50 == 49) all_acquired.arrive_and_wait();
      EXPECT_EQ(*chain.a.data<uint8_t>(), mark);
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
