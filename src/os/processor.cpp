#include "os/processor.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <functional>
#include <optional>

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "os/in_order.hpp"

namespace ulna {
namespace {

// Blocks sized for more than this gain nothing, and for less they no longer repay their overheads.
constexpr int64_t least_first_cache = 16 << 10;
constexpr int64_t most_first_cache = 48 << 10;
constexpr int64_t least_second_cache = 128 << 10;
constexpr int64_t most_second_cache = 1 << 20;

template <class T>
T read_or(const std::string& file, const T& fallback) {
  T value{};
  return std::ifstream(file) >> value ? value : fallback;
}

/// The processors in a mask such as "00,0000000f".
int64_t count_in_mask(const std::string& file) {
  std::ifstream mask(file);
  int64_t count = 0;
  for (uint32_t word = 0; mask >> std::hex >> word; mask.ignore()) count += std::popcount(word);
  return std::max<int64_t>(count, 1);
}

/// The part of its data cache at `level` that one core gets when all are busy.
std::optional<int64_t> cache_share(const std::string& core, int level) {
  for (int index = 0; index < 4; ++index) {
    const std::string cache = core + "/cache/index" + std::to_string(index);
    if (read_or(cache + "/level", 0) != level) continue;
    if (read_or<std::string>(cache + "/type", "") == "Instruction") continue;
    const auto kibibytes = read_or<int64_t>(cache + "/size", 0);
    const int64_t cores = count_in_mask(cache + "/shared_cpu_map") /
                          count_in_mask(core + "/topology/thread_siblings");
    if (kibibytes > 0) return (kibibytes << 10) / std::max<int64_t>(cores, 1);
  }
  return std::nullopt;
}

/// By the implementer and the part in an Arm core's main identification register.
bool is_in_order(uint64_t identity) {
  // Arm's Cortex-A53, A35 and A55, and then the same as the small cores of Qualcomm's Kryo.
  constexpr std::array<uint64_t, 6> cores{0x41'D03, 0x41'D04, 0x41'D05,
                                          0x51'801, 0x51'803, 0x51'805};
  return std::ranges::count(cores, (identity >> 24 & 0xFF) << 12 | (identity >> 4 & 0xFFF)) > 0;
}

/// Nothing where Linux doesn't describe the cores so.
std::optional<cpu_set_t> find_in_order_cores(const std::string& folder, const cpu_set_t& allowed) {
  std::optional<cpu_set_t> found;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    std::ifstream file(folder + "/cpu" + std::to_string(core) + "/regs/identification/midr_el1");
    uint64_t identity = 0;
    if (!(file >> std::hex >> identity)) break;
    if (!found) found.emplace();
    if (is_in_order(identity)) CPU_SET(core, &*found);
  }
  return found;
}

/// Takes all the cores to be like the one that this thread is on.
cpu_set_t guess_in_order_cores([[maybe_unused]] const cpu_set_t& allowed) {
#if defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_CPUID) != 0) {
    uint64_t identity = 0;
    asm volatile("mrs %0, midr_el1" : "=r"(identity));
    if (is_in_order(identity)) return allowed;
  }
#endif
  return {};
}

}  // namespace

Processor Processor::read(const std::string& folder, const cpu_set_t& allowed) {
  const auto core = [&](int64_t number) { return folder + "/cpu" + std::to_string(number); };
  Processor processor;
  while (const auto speed =
             read_or<int64_t>(core(std::ssize(processor.speeds)) + "/cpu_capacity", 0)) {
    const bool is_allowed = CPU_ISSET(processor.speeds.size(), &allowed);
    processor.speeds.push_back(is_allowed ? speed : 0);
    if (is_allowed) processor.ranked_speeds.push_back(speed);
  }
  std::ranges::sort(processor.ranked_speeds, std::greater());
  const std::optional<cpu_set_t> in_order = find_in_order_cores(folder, allowed);
  processor.in_order_cores = in_order ? *in_order : guess_in_order_cores(allowed);

  // The fastest cores do most of the work, so blocks should suit their caches.
  const std::string fastest =
      core(std::ranges::max_element(processor.speeds) - processor.speeds.begin());
  if (const auto bytes = cache_share(fastest, 1)) {
    processor.first_cache = std::clamp(*bytes, least_first_cache, most_first_cache);
  }
  if (const auto bytes = cache_share(fastest, 2)) {
    processor.second_cache = std::clamp(*bytes, least_second_cache, most_second_cache);
  }
  return processor;
}

Processor Processor::of_this_thread() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    std::memset(&allowed, ~0, sizeof allowed);
  return read("/sys/devices/system/cpu", allowed);
}

bool Processor::has_little_cores() const {
  return !ranked_speeds.empty() && ranked_speeds.front() >= 2 * ranked_speeds.back();
}

int64_t Processor::tasks_to_leave(int core, int threads) const {
  if (core < 0 || core >= std::ssize(speeds) || speeds[core] == 0) return 0;
  int64_t tasks = 0;
  for (int other = 0; other < std::min<int64_t>(threads - 1, std::ssize(ranked_speeds)); ++other) {
    // Less the one that it is busy with.
    tasks += std::max<int64_t>(ranked_speeds[other] / speeds[core] - 1, 0);
  }
  return tasks;
}

#if defined(__x86_64__)
namespace {

// The requests of `arch_prctl`, which older headers lack, and the state that holds the tiles.
constexpr int get_supported_states = 0x1021;
constexpr int request_state = 0x1023;
constexpr int tile_data = 18;

}  // namespace

X86Extensions X86Extensions::detect() {
  // Not every compiler's builtin knows the newest, so those are read from leaf 7 here.
  std::array<std::array<unsigned, 4>, 2> leaf{};
  for (unsigned i = 0; i < leaf.size(); ++i)
    __get_cpuid_count(7, i, leaf[i].data(), &leaf[i][1], &leaf[i][2], &leaf[i][3]);
  constexpr unsigned avx_vnni_bit = 1U << 4;
  constexpr unsigned amx_bits = 1U << 22 | 1U << 24 | 1U << 25;
  uint64_t states = 0;
  const bool amx = (leaf[0][3] & amx_bits) == amx_bits &&
                   syscall(SYS_arch_prctl, get_supported_states, &states) == 0 &&
                   (states >> tile_data & 1) != 0;
  return {.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c"),
          .avx_vnni = leaf[0][0] >= 1 && (leaf[1][0] & avx_vnni_bit) != 0,
          .avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"),
          .avx512_vnni = __builtin_cpu_supports("avx512vnni") != 0,
          .avx512_bf16 = __builtin_cpu_supports("avx512bf16") != 0,
          .amx = amx};
}

bool request_amx() {
  return syscall(SYS_arch_prctl, request_state, tile_data) == 0;
}
#elif defined(__aarch64__)
ArmExtensions ArmExtensions::detect() {
  // Older headers lack these bits of AT_HWCAP2.
  constexpr unsigned i8mm = 1U << 13U;
  constexpr unsigned bf16 = 1U << 14U;
  return {.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .fp16 = (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) & i8mm) != 0,
          .bf16 = (getauxval(AT_HWCAP2) & bf16) != 0};
}
#elif defined(__arm__)
bool has_neon() {
  return (getauxval(AT_HWCAP) & HWCAP_ARM_NEON) != 0;
}
#endif

const Processor& this_processor() {
  // Never destroyed: another thread may be planning while the process exits.
  static const auto* const processor = new Processor(Processor::of_this_thread());
  return *processor;
}

bool runs_in_order() {
  const int core = sched_getcpu();
  return core >= 0 && CPU_ISSET(core, &this_processor().in_order_cores);
}

}  // namespace ulna
