#pragma once

#include <cstdint>

namespace ulna {

/// Denormal floats can slow a kernel a hundredfold, so kernels take them as zero.
enum class Denormals { keep, flush };

/// While it lives, this thread rounds to nearest and traps nothing. The mode that it had comes back
/// afterwards.
class FloatMode {
 public:
  explicit FloatMode(Denormals denormals) : saved_(read()) {
    const uint64_t flush = denormals == Denormals::flush ? flush_bits : 0;
    write((saved_ & flag_bits) | standard | flush);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() { write(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t standard = 0x1F80;
  static constexpr uint64_t flush_bits = 0x8040;
  /// Changing these takes longer than changing the mode.
  static constexpr uint64_t flag_bits = 0x3F;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t standard = 0;
  static constexpr uint64_t flush_bits = 1 << 24;
  static constexpr uint64_t flag_bits = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#elif defined(__arm__)
  // This governs only scalars. NEON always rounds to nearest, and takes denormals as zero.
  static constexpr uint64_t standard = 0;
  static constexpr uint64_t flush_bits = 1 << 24;
  static constexpr uint64_t flag_bits = 0;
  static uint64_t read() {
    uint32_t mode = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) {
    // The register also holds the result of the last comparison.
    asm volatile("vmsr fpscr, %0" : : "r"(static_cast<uint32_t>(mode)) : "vfpcc");
  }
#else
  static constexpr uint64_t standard = 0;
  static constexpr uint64_t flush_bits = 0;
  static constexpr uint64_t flag_bits = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t /*mode*/) {}
#endif

  uint64_t saved_;
};

}  // namespace ulna
