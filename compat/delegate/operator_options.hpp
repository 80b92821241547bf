#pragma once

#include <schema_generated.h>

#include "litert.hpp"

namespace ulna::delegate {

namespace wire = tflite::wire;

struct StoredOptions {
  wire::Options type = wire::Options::NONE;
  flatbuffers::Offset<void> table{};
};

/// The version of FULLY_CONNECTED that brought `quant_spec`.
inline constexpr int32_t quant_spec_version = 15;

/// A node's options, as the C struct that the host made of them.
struct HostOptions {
  wire::Builtin code;
  /// The operator's. A host loads no version that is newer than itself.
  int32_t version;
  const std::byte* data;
  /// As `is_litert` tells.
  bool from_litert;
};

/// Whether the host is provably LiteRT 1.1 or later, and not an older TensorFlow Lite.
bool is_litert(litert::Context& context);

/// Turns the struct back into its table, reading only the members that the host is sure to have.
/// Throws `unsupported` for a struct or a member that is not understood here.
StoredOptions write_options(const HostOptions& options, flatbuffers::FlatBufferBuilder& builder);

}  // namespace ulna::delegate
