#include "program/stage.hpp"

#include <algorithm>

namespace ulna {
namespace {

bool agree_where_fixed(const KnownList& guarded, const Binding& given) {
  for (int i = 0; i < std::ssize(guarded.numbers); ++i) {
    if ((guarded.moving >> i & 1) == 0 && guarded.numbers[i] != element_of(given, i)) return false;
  }
  return true;
}

}  // namespace

bool Guard::holds(const Environment& environment) const {
  const Binding* binding = environment.find(slot);
  if (binding == nullptr) return false;
  const TensorInfo& given = binding->info();
  if (given.type != info.type || given.shape.rank() != info.shape.rank() ||
      given.quantization != info.quantization)
    return false;
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    if (given.shape[axis] != info.shape[axis] && !moving.contains(axis)) return false;
  }
  // Shapes that the user has named get a plan of their own.
  if ((moving.mask & ~binding->free_axes().mask) != 0) return false;
  if (list && !agree_where_fixed(*list, *binding)) return false;
  if (const Value* constant = binding->constant())
    return list ? binding->list() != nullptr && !elements : key == constant->constant.key();
  if (key) return false;
  if (!elements) return true;
  const Tensor* tensor = binding->tensor();
  return tensor != nullptr && std::ranges::equal(tensor->bytes(), elements->bytes);
}

bool Stage::serves(const Environment& environment, std::vector<int64_t>& values) const {
  values.clear();
  if (!std::ranges::all_of(guards, [&](const Guard& guard) { return guard.holds(environment); }))
    return false;
  return !symbols || (read_symbols(moving_axes, symbols->count(), environment, values) &&
                      symbols->evaluate(values));
}

}  // namespace ulna
