#include "session/variables.hpp"

#include <algorithm>
#include <mutex>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"

namespace ulna {
namespace {

bool is_same(const Tensor& a, const Tensor& b) {
  return a.bytes().data() == b.bytes().data() && a.info() == b.info();
}

}  // namespace

Variables::Variables(const Context& context, const Traceable& code)
    : store_(std::make_shared<Store>()) {
  use(context, code);
}

Variables Variables::shared_with(const Context& context, const Traceable& code) {
  Variables shared(store_);
  shared.use(context, code);
  return shared;
}

void Variables::use(const Context& context, const Traceable& code) {
  for (const Slot slot : code.flow.variables()) {
    const Program::SlotState& state = code.program.slots[index_of(slot)];
    auto found = store_->variables.find(state.identity);
    if (found == store_->variables.end()) {
      Variable added{state.initial, Contents(context, state.initial.tensor(context))};
      const std::scoped_lock lock(store_->changing);
      found = store_->variables.emplace(state.identity, std::move(added)).first;
    }
    uses_.push_back({slot, state.identity, &found->second.contents});
  }
}

Variables Variables::clone(const Context& context) const {
  Variables copy(std::make_shared<Store>());
  auto& copied = copy.store_->variables;
  for (const auto& [identity, variable] : store_->variables) {
    copied.emplace(identity,
                   Variable{variable.initial, Contents(context, variable.contents.current)});
  }
  for (const Use& use : uses_) {
    copy.uses_.push_back({use.slot, use.identity, &copied.at(use.identity).contents});
  }
  return copy;
}

void Variables::reset(const Context& context) {
  std::vector<Replacement> replacements;
  for (auto& [identity, variable] : store_->variables) {
    replacements.emplace_back(&variable.contents,
                              Contents(context, variable.initial.tensor(context)));
  }
  replace(replacements);
}

void Variables::replace(std::span<Replacement> replacements) {
  const std::scoped_lock lock(store_->changing);
  for (auto& [old, fresh] : replacements) std::swap(*old, fresh);
}

std::vector<Tensor> Variables::values(const Context& context) const {
  std::vector<Tensor> values;
  values.reserve(uses_.size());
  for (const Use& use : uses_) values.push_back(copy_of(context, use.contents->current));
  return values;
}

void Variables::assign(const Context& context, const std::vector<Tensor>& values) {
  check_argument(values.size() == uses_.size(),
                 "the model's state is {} tensors, but got {}; take it from the same model",
                 uses_.size(), values.size());
  std::vector<Replacement> replacements;
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorInfo& own = uses_[i].contents->current.info();
    // A variable may change shape from run to run.
    const TensorInfo info = with_shape(own, values[i].shape());
    check_argument(values[i].type() == own.type && quantization_fits(info),
                   "tensor {} of the model's state is {}, but got {}; take it from the same model",
                   i, own, values[i].info());
    replacements.emplace_back(uses_[i].contents,
                              Contents(context, Tensor::borrow(info, values[i].bytes())));
  }
  replace(replacements);
}

void Variables::bind(Environment& environment) const {
  for (const Use& use : uses_) environment.bind(use.slot, Binding(use.contents->current));
}

const Tensor& Variables::next_buffer(const Context& context, size_t index, const TensorInfo& info) {
  Contents& contents = *uses_[index].contents;
  if (contents.next.info() != info) {
    Tensor other = uninitialised_tensor(context, info);
    const std::scoped_lock lock(store_->changing);
    std::swap(contents.next, other);
    contents.charge = context.charge(info.bytes() + contents.current.bytes().size());
  }
  return contents.next;
}

void Variables::commit(const Context& context, const Environment& environment) {
  for (size_t i = 0; i < uses_.size(); ++i) {
    Contents& contents = *uses_[i].contents;
    const Tensor value = environment[uses_[i].slot].elements(context);
    contents.changed = !is_same(value, contents.current);
    if (!contents.changed) continue;
    const Tensor& next = next_buffer(context, i, value.info());
    if (!is_same(value, next))
      std::copy_n(value.bytes().data(), value.bytes().size(), next.mutable_bytes().data());
  }
  if (uses_.empty()) return;
  const std::scoped_lock lock(store_->changing);
  for (const Use& use : uses_) {
    if (use.contents->changed) std::swap(use.contents->current, use.contents->next);
  }
}

}  // namespace ulna
