#include "session/carriers.hpp"

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/ports.hpp"
#include "memory/allocation.hpp"
#include "memory/string_table.hpp"

namespace ulna {
namespace {

bool is_map(const TensorSpec& spec) {
  return spec.container == Container::map || spec.container == Container::maps;
}

}  // namespace

Tensor to_carrier(const Context& context, const Tensor& tensor) {
  if (tensor.type() == DataType::string) return context.strings()->intern(context, tensor);
  const TensorInfo info{carrier_of(tensor.type()), tensor.shape()};
  if (reinterpret_cast<uintptr_t>(tensor.bytes().data()) % size_of(info.type) == 0)
    return Tensor::borrow(info, tensor.bytes());
  return from_carrier(context, copy_of(context, tensor), info.type);
}

Tensor from_carrier(const Context& context, const Tensor& carrier, DataType declared) {
  if (is_core_type(declared) && is_core_type(carrier.type())) return carrier;
  check_model(carrier_of(carrier.type()) == carrier_of(declared),
              "a tensor is declared as {}, but holds {}", declared, carrier.type());
  if (declared == DataType::string) return context.strings()->spell(context, carrier);
  const TensorInfo info{declared, carrier.shape()};
  auto owner = std::make_shared<Tensor>(carrier);
  return carrier.writable() ? Tensor::borrow(info, carrier.mutable_bytes(), std::move(owner))
                            : Tensor::borrow(info, carrier.bytes(), std::move(owner));
}

Binding to_sequence(const Context& context, const TensorSpec& spec, const Datum& datum) {
  Sequence items;
  const auto add = [&](const Tensor& tensor) {
    const Axes free = Axes::range(0, tensor.shape().rank());
    items.insert(context, items.size(), Binding(to_carrier(context, tensor)).with_free_axes(free));
  };
  if (const auto* tensor = std::get_if<Tensor>(&datum)) {
    add(*tensor);
  } else if (const auto* map = std::get_if<TensorMap>(&datum)) {
    add(map->keys);
    add(map->values);
  } else if (const auto* list = std::get_if<std::vector<Tensor>>(&datum)) {
    if (spec.is_optional) add(Tensor());
    for (const Tensor& item : *list) add(item);
  }
  return Binding(std::move(items));
}

Datum from_sequence(const Context& context, const TensorSpec& spec, const Sequence& items) {
  const auto item = [&](int64_t index, DataType type) {
    return from_carrier(context, items[index].take(context), type);
  };
  if (spec.is_optional && items.size() == 0) return {};
  if (spec.container == Container::tensor) return item(0, spec.info.type);
  if (is_map(spec)) return TensorMap{item(0, spec.key_type), item(1, spec.info.type)};
  std::vector<Tensor> list;
  for (int64_t i = spec.is_optional ? 1 : 0; i < items.size(); ++i)
    list.push_back(item(i, spec.info.type));
  return list;
}

Tensor as_tensor(const TensorSpec& spec, Datum datum) {
  if (auto* map = std::get_if<TensorMap>(&datum)) return std::move(map->values);
  check_argument(std::holds_alternative<Tensor>(datum),
                 "output {} is no tensor, but has the type {}; get it with `run` in Python, or "
                 "with `run_any` in C++",
                 quote(spec.name), declared_type(spec));
  return std::get<Tensor>(std::move(datum));
}

}  // namespace ulna
