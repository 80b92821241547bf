#include <array>

#include <ulna/backend/planner.hpp>

#include "base/arithmetic.hpp"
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

TEST(Planner, LimitsTheArenaAndNotAllThatPassesThroughIt) {
  constexpr size_t bytes = size_t{64} << 20;
  std::vector<Lifetime> chain(100);
  for (int i = 0; i < 100; ++i) chain[i] = {bytes, i, i + 1};
  EXPECT_EQ(peak_live_bytes(chain), 2 * bytes);
  EXPECT_EQ(plan_memory(chain, MemoryStrategy::offsets, 64).total_bytes(), 2 * bytes);
  EXPECT_EQ(plan_memory(chain, MemoryStrategy::blobs, 64).total_bytes(), 2 * bytes);
}

TEST(Planner, NeverWrapsAnArena) {
  // So many that they are packed in order of time, and so few that they are searched.
  for (const size_t count : {4096, 4}) {
    constexpr uint64_t total = uint64_t{1} << 32;
    const std::vector<Lifetime> together(count, {static_cast<size_t>(total / count), 0, 0});
    for (const MemoryStrategy strategy : strategies) {
      const auto arena = [&] { return plan_memory(together, strategy, 64).total_bytes(); };
      if constexpr (has_32_bit_addresses) {
        EXPECT_THAT(arena, fails_with("64-bit system"));
      } else {
        EXPECT_EQ(arena(), total);
      }
    }
  }
}

TEST(Planner, RefusesNonsense) {
  const auto plan = [](const std::vector<Lifetime>& lifetimes, size_t alignment) {
    return [=] { plan_memory(lifetimes, MemoryStrategy::offsets, alignment); };
  };
  EXPECT_THAT(plan({{1, 0, 0}}, 48), fails_with("power of two"));
  EXPECT_THAT(plan({{1, 1, 0}}, 64), fails_with("can't start at 1 and end at 0"));
  EXPECT_THAT(plan({{SIZE_MAX, 0, 0}}, 64),
              fails_with(has_32_bit_addresses ? "more than a 32-bit process can address"
                                              : "more memory than can be addressed"));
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

}  // namespace
}  // namespace ulna::test
