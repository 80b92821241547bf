#include <algorithm>

#include <armnn/Utils.hpp>
#include <armnnDeserializer/IDeserializer.hpp>
#include <armnnOnnxParser/IOnnxParser.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>

#include "base/fail.hpp"
#include "network.hpp"

namespace ulna::compat {
namespace {

using armnn::INetworkPtr;
using armnn::ParseException;
using Shapes = armnnOnnxParser::IOnnxParser::Shapes;

Model read(const char* path) {
  check_argument(path != nullptr, "the model's path is null");
  return Model::load(path);
}

Model read(const std::vector<uint8_t>& content) {
  return Model::from_bytes(std::as_bytes(std::span(content)));
}

/// The parser keeps a copy, because it may outlive the network.
template <class Source>
INetworkPtr parse(const Source& source, const Shapes& given, INetworkPtr& latest) {
  latest.reset();
  std::map<std::string, Shape> shapes;
  for (const auto& [name, shape] : given) {
    Shape& converted = shapes[name];
    for (unsigned axis = 0; axis < shape.GetNumDimensions(); ++axis)
      converted.push_back(shape[axis]);
  }
  const BoundModel network =
      translated<ParseException>([&] { return BoundModel(read(source), shapes); });
  latest.reset(new Network(network));
  return {new Network(network), armnn::INetwork::Destroy};
}

const BoundModel& parsed(const INetworkPtr& latest, size_t subgraph = 0) {
  if (!latest) throw ParseException("no model has been parsed");
  if (subgraph != 0)
    throw ParseException(text("there is no subgraph {}; only the first can be run", subgraph));
  return static_cast<const Network&>(*latest).parsed().value();
}

std::vector<std::string> names_of(const std::vector<BindingPoint>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(),
                         [](const BindingPoint& port) { return port.spec.name; });
  return names;
}

template <class Unknown>
armnn::BindingPointInfo binding_of(const std::vector<BindingPoint>& ports,
                                   const std::string& name) {
  const std::vector<std::string> names = names_of(ports);
  const auto place = std::ranges::find(names, name) - names.begin();
  if (place == std::ssize(names))
    throw Unknown(text("there is no binding {}; choose from {}", quote(name), join(names)));
  return {ports[place].id, ports[place].armnn_info()};
}

}  // namespace
}  // namespace ulna::compat

using ulna::compat::binding_of;
using ulna::compat::names_of;
using ulna::compat::parse;
using ulna::compat::parsed;

namespace armnnTfLiteParser {  // NOLINT(readability-identifier-naming)

ITfLiteParser* ITfLiteParser::CreateRaw(const armnn::Optional<TfLiteParserOptions>& options) {
  if (options && options.value().m_StandInLayerForUnsupported) {
    throw armnn::InvalidArgumentException(
        "the option StandInLayerForUnsupported is not supported; use the LiteRT delegate");
  }
  return new ITfLiteParser;
}

void ITfLiteParser::Destroy(ITfLiteParser* parser) {
  delete parser;
}

armnn::INetworkPtr ITfLiteParser::CreateNetworkFromBinaryFile(const char* path) {
  return parse(path, {}, latest_);
}

armnn::INetworkPtr ITfLiteParser::CreateNetworkFromBinary(const std::vector<uint8_t>& content) {
  return parse(content, {}, latest_);
}

size_t ITfLiteParser::GetSubgraphCount() const {
  return latest_ ? 1 : 0;
}

std::vector<std::string> ITfLiteParser::GetSubgraphInputTensorNames(size_t subgraph) const {
  return names_of(parsed(latest_, subgraph).inputs);
}

std::vector<std::string> ITfLiteParser::GetSubgraphOutputTensorNames(size_t subgraph) const {
  return names_of(parsed(latest_, subgraph).outputs);
}

BindingPointInfo ITfLiteParser::GetNetworkInputBindingInfo(size_t subgraph,
                                                           const std::string& name) const {
  return binding_of<armnn::ParseException>(parsed(latest_, subgraph).inputs, name);
}

BindingPointInfo ITfLiteParser::GetNetworkOutputBindingInfo(size_t subgraph,
                                                            const std::string& name) const {
  return binding_of<armnn::ParseException>(parsed(latest_, subgraph).outputs, name);
}

std::string ITfLiteParser::GetVersion() {
  return armnn::GetVersion();
}

}  // namespace armnnTfLiteParser

namespace armnnOnnxParser {  // NOLINT(readability-identifier-naming)

IOnnxParser* IOnnxParser::CreateRaw() {
  return new IOnnxParser;
}

void IOnnxParser::Destroy(IOnnxParser* parser) {
  delete parser;
}

armnn::INetworkPtr IOnnxParser::CreateNetworkFromBinaryFile(const char* path,
                                                            const Shapes& shapes) {
  return parse(path, shapes, latest_);
}

armnn::INetworkPtr IOnnxParser::CreateNetworkFromBinary(const std::vector<uint8_t>& content,
                                                        const Shapes& shapes) {
  return parse(content, shapes, latest_);
}

armnn::INetworkPtr IOnnxParser::CreateNetworkFromTextFile(const char* /*path*/,
                                                          const Shapes& shapes) {
  return CreateNetworkFromString("", shapes);
}

armnn::INetworkPtr IOnnxParser::CreateNetworkFromString(const std::string& /*content*/,
                                                        const Shapes& /*shapes*/) {
  throw armnn::ParseException(
      "Ulna doesn't read ONNX as text; save the model as a binary .onnx file");
}

BindingPointInfo IOnnxParser::GetNetworkInputBindingInfo(const std::string& name) const {
  return binding_of<armnn::InvalidArgumentException>(parsed(latest_).inputs, name);
}

BindingPointInfo IOnnxParser::GetNetworkOutputBindingInfo(const std::string& name) const {
  return binding_of<armnn::InvalidArgumentException>(parsed(latest_).outputs, name);
}

}  // namespace armnnOnnxParser

namespace armnnDeserializer {  // NOLINT(readability-identifier-naming)

armnn::INetworkPtr IDeserializer::CreateNetworkFromBinary(const std::vector<uint8_t>& content) {
  return parse(content, {}, latest_);
}

BindingPointInfo IDeserializer::GetNetworkInputBindingInfo(unsigned /*layer*/,
                                                           const std::string& name) const {
  const auto [id, info] = binding_of<armnn::ParseException>(parsed(latest_).inputs, name);
  return {id, info};
}

BindingPointInfo IDeserializer::GetNetworkOutputBindingInfo(unsigned /*layer*/,
                                                            const std::string& name) const {
  const auto [id, info] = binding_of<armnn::ParseException>(parsed(latest_).outputs, name);
  return {id, info};
}

}  // namespace armnnDeserializer
