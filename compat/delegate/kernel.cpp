#include "kernel.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/fail.hpp"
#include "os/draft_file.hpp"

namespace ulna::delegate {
namespace {

using litert::items_of;

Shape shape_of(const litert::Tensor& tensor) {
  return Shape(std::vector<int64_t>(items_of(tensor.shape).begin(), items_of(tensor.shape).end()));
}

Tensor borrow(const litert::Tensor& tensor, DataType type) {
  const TensorInfo info{type, shape_of(tensor)};
  check_argument(info.bytes() <= tensor.bytes && (tensor.data != nullptr || info.bytes() == 0),
                 "LiteRT has not allocated a tensor of {}", info);
  return Tensor::borrow(info, std::span(tensor.data, info.bytes()));
}

void resize(litert::Context& context, litert::Tensor& tensor, const Shape& shape) {
  const std::vector<int> extents(shape.begin(), shape.end());
  check_argument(std::ranges::equal(extents, shape) &&
                     context.resize(&context, &tensor, new_array(extents)) == litert::Status::ok,
                 "LiteRT can't resize a tensor to {}", shape);
}

void copy_into(const Tensor& from, const litert::Tensor& to) {
  check_argument(from.shape() == shape_of(to), "a result is {}, but LiteRT expects {}",
                 from.shape(), shape_of(to));
  std::copy_n(from.bytes().data(), from.bytes().size(),
              borrow(to, from.type()).mutable_bytes().data());
}

}  // namespace

std::map<std::string, Shape> input_shapes(const litert::Context& context,
                                          const HostGraph::Submodel& submodel) {
  std::map<std::string, Shape> shapes;
  for (size_t i = 0; i < submodel.inputs.size(); ++i) {
    shapes[submodel.model.inputs()[i].name] = shape_of(context.tensors[submodel.inputs[i]]);
  }
  return shapes;
}

litert::Ints* new_array(std::span<const int> items) {
  auto* array = static_cast<litert::Ints*>(std::malloc(sizeof(litert::Ints) + items.size_bytes()));
  if (array == nullptr) throw std::bad_alloc();
  array->size = static_cast<int32_t>(items.size());
  std::ranges::copy(items, reinterpret_cast<int32_t*>(array + 1));
  return array;
}

DelegateKernel::DelegateKernel(std::shared_ptr<const HostGraph> graph,
                               const litert::Partition& partition, const Preferences& preferences)
    : graph_(std::move(graph)),
      nodes_(items_of(partition.nodes).begin(), items_of(partition.nodes).end()),
      outputs_(items_of(partition.outputs).begin(), items_of(partition.outputs).end()),
      options_(preferences.options),
      dot_file_(preferences.dot_file) {}

void DelegateKernel::prepare(litert::Context& context) {
  const auto keeps_rank = [&](int tensor, const TensorSpec& spec) {
    return shape_of(context.tensors[tensor]).rank() == spec.info.shape.rank();
  };
  if (!session_ || !std::ranges::equal(submodel_->inputs, submodel_->model.inputs(), keeps_rank)) {
    session_.reset();
    submodel_ = graph_->extract(nodes_, outputs_);
    options_.shapes = input_shapes(context, *submodel_);
    session_.emplace(submodel_->model, options_);
  }
  results_ = submodel_->model.describe_outputs(input_shapes(context, *submodel_));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    litert::Tensor& output = context.tensors[outputs_[i]];
    if (results_) {
      resize(context, output, (*results_)[i].shape);
    } else if (output.allocation != litert::Allocation::dynamic) {
      output.allocation = litert::Allocation::dynamic;
      output.data = nullptr;
    }
  }

  if (dot_file_.empty()) return;
  const std::string dot = to_dot(session_->report());
  DraftFile file(dot_file_);
  file.append(std::as_bytes(std::span(dot)));
  file.commit();
}

void DelegateKernel::invoke(litert::Context& context) {
  const auto& [model, input_indices, output_indices, variables] = *submodel_;
  std::vector<Tensor> inputs;
  inputs.reserve(input_indices.size());
  for (const int index : input_indices) {
    inputs.push_back(borrow(context.tensors[index], model.inputs()[inputs.size()].info.type));
  }
  // LiteRT keeps the state, so that it can reset it.
  std::vector<Tensor> state = session_->state();
  for (size_t i = 0; i < state.size(); ++i)
    state[i] = borrow(context.tensors[variables[i]], state[i].type());
  session_->set_state(state);

  std::vector<Tensor> outputs(output_indices.size());
  if (results_) {
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = borrow(context.tensors[output_indices[i]], (*results_)[i].type);
    session_->run_into(inputs, outputs);
  } else {
    outputs = session_->run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      resize(context, context.tensors[output_indices[i]], outputs[i].shape());
      copy_into(outputs[i], context.tensors[output_indices[i]]);
    }
  }
  state = session_->state();
  for (size_t i = 0; i < state.size(); ++i) copy_into(state[i], context.tensors[variables[i]]);
}

}  // namespace ulna::delegate
