#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <sched.h>

namespace ulna {

/// What Linux says of the caches and cores.
struct Processor {
  /// Reads a folder laid out as /sys/devices/system/cpu is. The caches are those of the fastest
  /// core that is `allowed`, and the other cores are left out.
  static Processor read(const std::string& folder, const cpu_set_t& allowed);
  /// As the calling thread's affinity shows it, and so that of any thread that it starts.
  static Processor of_this_thread();

  /// Whether some cores are so slow that `tasks_to_leave` can be above zero.
  bool has_little_cores() const;
  bool has_in_order_cores() const { return CPU_COUNT(&in_order_cores) > 0; }
  /// How many of a job's last tasks a thread on `core` should leave to the faster of `threads`
  /// threads, because they would finish that many before it finished one.
  int64_t tasks_to_leave(int core, int threads) const;

  /// The bytes of data cache that any one core can count on, at two levels.
  int64_t first_cache = 32 << 10;
  int64_t second_cache = 512 << 10;
  /// The relative speed of each core, by its number, or 0 if it isn't allowed. Then those that are,
  /// from the fastest down.
  std::vector<int64_t> speeds{};
  std::vector<int64_t> ranked_speeds{};
  /// The allowed cores that run in order and load 64 bits at a time, as the Cortex-A53 and A55 do.
  cpu_set_t in_order_cores{};
};

#if defined(__x86_64__)
/// The optional instructions that the processor has, and whose registers the system saves.
struct X86Extensions {
  static X86Extensions detect();

  /// With FMA, F16C and BMI2.
  bool avx2 = false;
  bool avx_vnni = false;
  /// F, BW, DQ and VL.
  bool avx512 = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  /// For both bytes and bfloat16. It also needs `request_amx`.
  bool amx = false;
};

/// Asks Linux to let this process use AMX's tiles. They make each signal's frame larger, so it
/// refuses if a thread has a small signal stack, and once it has agreed it refuses such stacks.
bool request_amx();
#elif defined(__aarch64__)
/// The optional instructions that the system lets this process use.
struct ArmExtensions {
  static ArmExtensions detect();

  bool dotprod = false;
  bool fp16 = false;
  bool i8mm = false;
  bool bf16 = false;
};
#elif defined(__arm__)
/// NEON is optional in ARMv7.
bool has_neon();
#endif

/// As the first thread to ask saw it, so that every plan blocks and packs alike.
const Processor& this_processor();

}  // namespace ulna
