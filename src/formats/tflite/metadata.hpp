#pragma once

#include <ulna/model.hpp>

#include "formats/tflite/structure.hpp"
#include "os/model_file.hpp"

namespace ulna::tflite {

/// What `structure.metadata` says of one subgraph. Its labels are in a zip archive at the end of
/// the file.
Metadata read_metadata(const ModelFile& file, const Structure& structure, size_t subgraph,
                       MetadataPart part);

}  // namespace ulna::tflite
