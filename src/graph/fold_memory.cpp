#include "graph/fold_memory.hpp"

#include <utility>

namespace ulna {
namespace {

/// Smaller operands cost less to make again than to hold.
constexpr size_t min_operand_bytes = 1024;
constexpr size_t max_held_bytes = size_t{16} << 20;
/// Only constants that depend on the shapes could bring so many.
constexpr size_t max_facts = 16384;

thread_local FoldMemory::Scope* scope = nullptr;

}  // namespace

FoldMemory::Scope::Scope(FoldMemory& memory, bool shapes_change)
    : outer_(std::exchange(scope, this)),
      previous_(std::exchange(memory, {})),
      memory_(memory),
      shapes_change_(shapes_change) {
  if (previous_.facts_.size() < max_facts) memory_.facts_.swap(previous_.facts_);
}

FoldMemory::Scope::~Scope() {
  scope = outer_;
}

void FoldMemory::hold(const Tensor& operand) {
  const size_t size = operand.bytes().size();
  if (size < min_operand_bytes || scope == nullptr || !scope->shapes_change_) return;
  FoldMemory& memory = scope->memory_;
  if (size > max_held_bytes - memory.operand_bytes_) return;
  memory.operand_bytes_ += size;
  memory.operands_.push_back(operand);
}

Constant FoldMemory::recall(const Key& key, FunctionRef<Constant()> make) {
  if (scope == nullptr || !scope->shapes_change_) return make();
  auto& results = scope->memory_.results_;
  if (auto known = scope->previous_.results_.extract(key)) {
    return results.insert(std::move(known)).position->second;
  }
  const auto found = results.find(key);
  return (found != results.end() ? found : results.emplace(key, make()).first)->second;
}

Constant FoldMemory::recall_fact(const Key& key, FunctionRef<Constant()> make) {
  if (scope == nullptr) return make();
  auto& facts = scope->memory_.facts_;
  const auto found = facts.find(key);
  return (found != facts.end() ? found : facts.emplace(key, make()).first)->second;
}

}  // namespace ulna
