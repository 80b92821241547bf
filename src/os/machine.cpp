#include "os/machine.hpp"

#include <algorithm>
#include <ctime>
#include <fstream>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/arithmetic.hpp"
#include "os/thread_pool.hpp"

namespace ulna {
namespace {

int64_t cores_in_affinity() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return sysconf(_SC_NPROCESSORS_ONLN);
}

/// `controllers` is a list such as ",cpu,cpuacct,", which is empty in the second version of
/// cgroups. Where there is no limit, a file is missing, or says "max" or -1.
void tighten(CgroupLimits& limits, const std::string& controllers, const std::string& mount,
             const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  int64_t bytes = 0;
  if (controllers == ",,") {
    std::ifstream(mount + group + "/cpu.max") >> quota >> period;
    std::ifstream(mount + group + "/memory.max") >> bytes;
  }
  if (controllers.find(",cpu,") != std::string::npos) {
    std::ifstream(mount + "/cpu" + group + "/cpu.cfs_quota_us") >> quota;
    if (quota > 0) std::ifstream(mount + "/cpu" + group + "/cpu.cfs_period_us") >> period;
  }
  if (controllers.find(",memory,") != std::string::npos)
    std::ifstream(mount + "/memory" + group + "/memory.limit_in_bytes") >> bytes;
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, ceil_div(quota, period));
  if (bytes > 0) limits.bytes = std::min(limits.bytes, bytes);
}

const CgroupLimits& own_cgroups() {
  static const CgroupLimits limits = CgroupLimits::read();
  return limits;
}

}  // namespace

CgroupLimits CgroupLimits::read(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  CgroupLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':') + 1;
    const size_t path = line.find(":/", first);
    if (path == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first, path - first) + ",";
    // A container may see its own group at the root.
    tighten(limits, controllers, mount, "");
    for (std::string group = line.substr(path + 1); group.size() > 1;) {
      tighten(limits, controllers, mount, group);
      group.erase(group.rfind('/'));
    }
  }
  return limits;
}

int available_threads() {
  return static_cast<int>(
      std::clamp<int64_t>(std::min(cores_in_affinity(), own_cgroups().cores), 1, max_threads));
}

std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

size_t available_memory() {
  static const uint64_t physical =
      std::min(int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE), own_cgroups().bytes);
  rlimit address_space{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &address_space);
  return static_cast<size_t>(
      std::min<uint64_t>({physical, address_space.rlim_cur, address_space_bytes}));
}

}  // namespace ulna
