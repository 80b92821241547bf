// Writes a network as an `.armnn` file.

#include <bit>
#include <ostream>

#include <armnnSerializer/ISerializer.hpp>

#include "base/fail.hpp"
#include "network.hpp"

namespace ulna::compat {
namespace {

using arm_nn::Kind;

/// A file also numbers a layer's kind in a second way, which differs for the earlier kinds.
uint32_t second_code(Kind kind) {
  constexpr std::array<uint8_t, 47> earlier{9,  0,  14, 23, 12, 7,  8,  11, 1,  2,  3,  10,
                                            4,  5,  6,  13, 15, 16, 17, 18, 19, 20, 21, 22,
                                            24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 45,
                                            35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 46};
  const uint32_t place = static_cast<uint32_t>(kind) - 1;
  return place < earlier.size() ? earlier[place] : place;
}

Fields constant_table(const std::shared_ptr<const HeldTensor>& tensor) {
  if (!tensor) return {};
  const size_t width = GetDataTypeSize(tensor->info.GetDataType());
  const Fields elements = [tensor, width](FileBuilder& file) {
    uint8_t* room = nullptr;
    const Written list(file.CreateUninitializedVector(tensor->bytes.size() / width, width, &room));
    std::ranges::copy(tensor->bytes, room);
    return table(list)(file);
  };
  return table(tensor->info, static_cast<uint8_t>(std::bit_width(width)), elements);
}

armnn::TensorInfo output_info(const Layer& layer, unsigned index) {
  const armnn::IOutputSlot& slot = layer.GetOutputSlot(index);
  check_model(slot.IsTensorInfoSet() || slot.GetNumConnections() == 0,
              "output {} of layer {} has no TensorInfo; call SetTensorInfo", index,
              quote(layer.GetName()));
  armnn::TensorInfo info = slot.GetTensorInfo();
  // The file has no other place for this.
  const auto* d =
      dynamic_cast<const armnn::TransposeConvolution2dDescriptor*>(&layer.GetParameters());
  if (d != nullptr && d->m_OutputShapeEnabled && !info.GetShape().AreAllDimensionsSpecified())
    info.SetShape({static_cast<unsigned>(d->m_OutputShape.size()), d->m_OutputShape.data()});
  return info;
}

Fields base_table(const Layer& layer) {
  std::vector<Fields> inputs(layer.GetNumInputSlots());
  for (unsigned i = 0; i < inputs.size(); ++i) {
    const armnn::IInputSlot& slot = layer.GetInputSlot(i);
    const armnn::IOutputSlot* const source = slot.GetConnection();
    check_model(source != nullptr, "input {} of layer {} is not connected", i,
                quote(layer.GetName()));
    const std::array connection{static_cast<Layer&>(source->GetOwningIConnectableLayer()).place(),
                                source->CalculateIndexOnOwner()};
    inputs[i] = slot.IsTensorInfoOverridden() ? table(i, connection, true, slot.GetTensorInfo())
                                              : table(i, connection);
  }
  std::vector<Fields> outputs(layer.GetNumOutputSlots());
  for (unsigned i = 0; i < outputs.size(); ++i) outputs[i] = table(i, output_info(layer, i));
  const LayerContent& content = layer.content();
  return table(layer.place(), content.name, second_code(content.form.kind), inputs, outputs);
}

Fields layer_table(const Layer& layer) {
  const LayerContent& content = layer.content();
  const Kind kind = content.form.kind;
  std::vector fields{base_table(layer)};
  if (kind == Kind::input || kind == Kind::output)
    fields = {table(fields[0], content.form.binding)};
  if (content.fields) fields.push_back(content.fields);
  std::vector<Fields> constants(content.constants.size());
  std::ranges::transform(content.constants, constants.begin(), constant_table);
  if (kind == Kind::lstm || kind == Kind::qlstm || kind == Kind::sequence_lstm)
    constants = {table_of(constants)};
  fields.insert(fields.end(), constants.begin(), constants.end());
  return table(kind, table_of(fields));
}

}  // namespace

flatbuffers::DetachedBuffer LayerGraph::serialize() const {
  std::vector<Fields> tables;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  bool holds_weights = false;
  uint64_t bytes = 0;
  for (const Layer& layer : layers_) {
    tables.push_back(layer_table(layer));
    const auto& [kind, type, input_count, output_count, binding] = layer.content().form;
    if (kind == Kind::input) inputs.push_back(binding);
    if (kind == Kind::output) outputs.push_back(binding);
    holds_weights |=
        input_count == 1 && (kind == Kind::convolution_2d || kind == Kind::fully_connected ||
                             kind == Kind::depthwise_convolution);
    for (const auto& constant : layer.content().constants)
      bytes += constant ? constant->bytes.size() : 0;
  }
  constexpr uint64_t most_bytes = 2'000'000'000;
  check_supported(bytes < most_bytes, "its constants have {} bytes, and the most is {}", bytes,
                  most_bytes);
  // How a file lists its bindings, lays out depthwise weights, and gives weights to a product.
  const uint32_t is_recent = holds_weights ? 0 : 1;
  FileBuilder file;
  file.Finish(table(tables, inputs, outputs, table(1U, is_recent, is_recent))(file),
              arm_nn::identifier);
  return file.Release();
}

Model LayerGraph::to_model() const {
  const flatbuffers::DetachedBuffer file = serialize();
  return Model::from_bytes(std::as_bytes(std::span(file.data(), file.size())));
}

}  // namespace ulna::compat

void armnnSerializer::ISerializer::Serialize(const armnn::INetwork& network) {
  content_ = ulna::compat::translated<armnn::LayerValidationException>([&] {
    const flatbuffers::DetachedBuffer file =
        static_cast<const ulna::compat::Network&>(network).layers().serialize();
    return std::string(reinterpret_cast<const char*>(file.data()), file.size());
  });
}
