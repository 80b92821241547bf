#pragma once

#include <memory>

#include <ulna/model.hpp>

#include "formats/common/refusals.hpp"
#include "formats/onnx/proto.hpp"
#include "os/model_file.hpp"
#include "program/program.hpp"

namespace ulna::onnx {

/// Turns a model's graph, its subgraphs and the functions that it calls into one list of
/// instructions. Its inputs are those of the graph's that have no initializer. What is unsupported
/// is added to `refusals`, and the program is then incomplete.
Program to_program(const ModelProto& model, const std::shared_ptr<const ModelFile>& file,
                   const LoadOptions& options, Refusals& refusals);

/// The inputs that the caller must supply. Old files also list their weights as inputs.
std::vector<const ValueInfoProto*> free_inputs(const GraphProto& graph);

}  // namespace ulna::onnx
