#include "os/processor.hpp"

#include <filesystem>
#include <fstream>

#include <gtest/gtest.h>
#include <unistd.h>

namespace ulna {
namespace {

/// A folder that describes a processor as Linux does.
class Described : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void write(int core, const std::string& file, const std::string& content) const {
    const std::filesystem::path path = folder_ / ("cpu" + std::to_string(core)) / file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content << '\n';
  }

  void add_caches(int core, const std::string& second_size, const std::string& sharers) const {
    const auto add = [&](const std::string& folder, const std::vector<std::string>& values) {
      auto value = values.begin();
      for (const char* file : {"level", "type", "size", "shared_cpu_map"}) {
        write(core, "cache/" + folder + "/" + file, *value++);
      }
    };
    add("index0", {"1", "Instruction", "48K", "1"});
    add("index1", {"1", "Data", "16K", "1"});
    add("index2", {"2", "Unified", second_size, sharers});
  }

  void set_speeds(const std::vector<int>& speeds) const {
    for (int core = 0; core < std::ssize(speeds); ++core) {
      write(core, "cpu_capacity", std::to_string(speeds[core]));
    }
  }

  /// With the cores whose bits are set in `affinity`.
  Processor read(uint32_t affinity = ~0U) const {
    cpu_set_t allowed{};
    for (int core = 0; core < 32; ++core) {
      if ((affinity >> core & 1) != 0) CPU_SET(core, &allowed);
    }
    return Processor::read(folder_, allowed);
  }

 private:
  std::filesystem::path folder_ = testing::TempDir() + "processor" + std::to_string(getpid());
};

TEST_F(Described, SilenceGivesModestCachesAndEvenCores) {
  EXPECT_EQ(read().second_cache, 512 << 10);
  EXPECT_FALSE(read().has_little_cores());
  EXPECT_EQ(read().tasks_to_leave(0, 4), 0);
}

TEST_F(Described, CoresThatRunInOrderAreKnownByTheirIdentity) {
  // A Cortex-A55, an A76, an A53, an A72, and another maker's part with the A55's number.
  int core = 0;
  for (const char* identity : {"0x00000000412fd050", "0x00000000414fd0b1", "0x00000000410fd034",
                               "0x00000000410fd083", "0x00000000480fd050"}) {
    write(core++, "regs/identification/midr_el1", identity);
  }
  const Processor all = read();
  EXPECT_EQ(CPU_COUNT(&all.in_order_cores), 2);
  EXPECT_TRUE(CPU_ISSET(0, &all.in_order_cores) && CPU_ISSET(2, &all.in_order_cores));
  EXPECT_FALSE(read(0b11010).has_in_order_cores());
}

TEST_F(Described, CoresDivideACacheThatTheyShare) {
  add_caches(0, "1024K", "f");
  EXPECT_EQ(read().first_cache, 16 << 10);
  EXPECT_EQ(read().second_cache, 256 << 10);
}

TEST_F(Described, TheThreadsOfOneCoreDoNot) {
  add_caches(0, "1024K", "00000001,00000001");
  write(0, "topology/thread_siblings", "00000001,00000001");
  EXPECT_EQ(read().second_cache, 1 << 20);
}

TEST_F(Described, BlocksSuitTheFastestCores) {
  set_speeds({400, 1024});
  add_caches(0, "128K", "1");
  add_caches(1, "768K", "2");
  EXPECT_EQ(read().second_cache, 768 << 10);
}

TEST_F(Described, LittleCoresLeaveWhatBigOnesFinishSooner) {
  set_speeds({256, 256, 256, 256, 900, 900, 1024, 1024});
  const Processor processor = read();
  EXPECT_TRUE(processor.has_little_cores());
  EXPECT_EQ(processor.tasks_to_leave(0, 8), 3 + 3 + 2 + 2);
  EXPECT_EQ(processor.tasks_to_leave(0, 2), 3);
  for (const int core : {-1, 4, 7, 8}) EXPECT_EQ(processor.tasks_to_leave(core, 8), 0);
}

TEST_F(Described, CoresOutsideTheAffinityAreNeitherWaitedForNorBlockedFor) {
  set_speeds({256, 256, 256, 256, 1024, 1024});
  add_caches(0, "128K", "1");
  add_caches(4, "768K", "10");
  const Processor little = read(0b001111);
  EXPECT_FALSE(little.has_little_cores());
  EXPECT_EQ(little.tasks_to_leave(1, 4), 0);
  EXPECT_EQ(little.second_cache, 128 << 10);

  const Processor mixed = read(0b010011);
  EXPECT_EQ(mixed.tasks_to_leave(1, 3), 3);
  EXPECT_EQ(mixed.tasks_to_leave(2, 3), 0);
  EXPECT_EQ(mixed.second_cache, 768 << 10);
}

}  // namespace
}  // namespace ulna
