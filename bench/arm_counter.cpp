// A plug-in for QEMU 7.2 that counts how often each block of AArch64 code runs between two marks,
// which are calls of getppid. After each pair, the file that ULNA_COUNTS names gains a line
// "COUNT ADDRESS CODE" for each block that ran, then the process's memory map, and then a blank
// line.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <iomanip>
#include <vector>

// Debian ships no header for these.
extern "C" {
using PluginId = uint64_t;
size_t qemu_plugin_tb_n_insns(const void* block);
uint64_t qemu_plugin_tb_vaddr(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
const void* qemu_plugin_insn_data(const void* instruction);
void qemu_plugin_register_vcpu_tb_exec_inline(void* block, int operation, void* counter,
                                              uint64_t step);
void qemu_plugin_register_vcpu_tb_trans_cb(PluginId, void (*callback)(PluginId, void* block));
void qemu_plugin_register_vcpu_syscall_ret_cb(PluginId, void (*callback)(PluginId, unsigned core,
                                                                         int64_t call, int64_t));
}

namespace {

struct Block {
  uint64_t count = 0;
  uint64_t address = 0;
  std::vector<uint32_t> code{};
};

/// QEMU holds the address of each count, so they mustn't move.
std::deque<Block>& blocks() {
  static auto& all = *new std::deque<Block>;
  return all;
}

void on_translation(PluginId /*plugin*/, void* translated) {
  constexpr int add = 0;
  Block& block = blocks().emplace_back(Block{.address = qemu_plugin_tb_vaddr(translated)});
  for (size_t i = 0; i < qemu_plugin_tb_n_insns(translated); ++i) {
    const void* instruction = qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translated, i));
    block.code.push_back(*static_cast<const uint32_t*>(instruction));
  }
  qemu_plugin_register_vcpu_tb_exec_inline(translated, add, &block.count, 1);
}

void write_counts() {
  std::ofstream file(std::getenv("ULNA_COUNTS"), std::ios::app);  // NOLINT(concurrency-mt-unsafe)
  file << std::hex << std::setfill('0');
  for (const Block& block : blocks()) {
    if (block.count == 0) continue;
    file << block.count << ' ' << block.address << ' ';
    for (const uint32_t word : block.code) file << std::setw(8) << __builtin_bswap32(word);
    file << '\n';
  }
  file << std::ifstream("/proc/self/maps").rdbuf() << '\n';
}

void on_system_call(PluginId /*plugin*/, unsigned /*core*/, int64_t call, int64_t /*result*/) {
  constexpr int64_t getppid = 173;
  static bool is_counting = false;
  if (call != getppid) return;
  if (is_counting) write_counts();
  for (Block& block : blocks()) block.count = 0;
  is_counting = !is_counting;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

extern const int qemu_plugin_version = 1;

int qemu_plugin_install(PluginId plugin, const void* /*info*/, int /*argc*/, char** /*argv*/) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
  qemu_plugin_register_vcpu_syscall_ret_cb(plugin, on_system_call);
  return 0;
}
}
#pragma GCC visibility pop
