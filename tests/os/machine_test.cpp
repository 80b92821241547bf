#include "os/machine.hpp"

#include <filesystem>
#include <fstream>
#include <map>

#include <gtest/gtest.h>
#include <unistd.h>

namespace ulna {
namespace {

CgroupLimits limits_of(const std::map<std::string, std::string>& files) {
  const std::string root = testing::TempDir() + "ulna-cgroups-" + std::to_string(getpid());
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << content;
  }
  const CgroupLimits limits = CgroupLimits::read(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(Cgroups, TheTightestOfVersion2Holds) {
  const CgroupLimits limits = limits_of({{"/proc/self/cgroup", "0::/pods/app\n"},
                                         {"/sys/fs/cgroup/pods/cpu.max", "250000 100000\n"},
                                         {"/sys/fs/cgroup/pods/memory.max", "max\n"},
                                         {"/sys/fs/cgroup/pods/app/cpu.max", "max 100000\n"},
                                         {"/sys/fs/cgroup/pods/app/memory.max", "4096\n"}});
  EXPECT_EQ(limits.cores, 3);
  EXPECT_EQ(limits.bytes, 4096);
}

TEST(Cgroups, Version1HasAFolderForEachController) {
  const CgroupLimits limits =
      limits_of({{"/proc/self/cgroup", "5:memory:/a\n4:cpu,cpuacct:/b\n"},
                 {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                 {"/sys/fs/cgroup/cpu/b/cpu.cfs_quota_us", "50000\n"},
                 {"/sys/fs/cgroup/cpu/b/cpu.cfs_period_us", "100000\n"},
                 {"/sys/fs/cgroup/memory/a/memory.limit_in_bytes", "8192\n"}});
  EXPECT_EQ(limits.cores, 1);
  EXPECT_EQ(limits.bytes, 8192);
}

TEST(Cgroups, AContainerMaySeeItsGroupAtTheRoot) {
  const CgroupLimits limits =
      limits_of({{"/proc/self/cgroup", "5:memory:/docker/a\n4:cpuacct,cpu:/docker/a\n0::/\n"},
                 {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                 {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
                 {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}});
  EXPECT_EQ(limits.cores, 2);
  EXPECT_EQ(limits.bytes, 8192);
}

TEST(Cgroups, MayBeAbsent) {
  EXPECT_EQ(limits_of({}).cores, CgroupLimits::unlimited);
  EXPECT_EQ(limits_of({}).bytes, CgroupLimits::unlimited);
}

}  // namespace
}  // namespace ulna
