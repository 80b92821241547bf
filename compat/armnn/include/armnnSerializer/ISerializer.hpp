#pragma once

#include <ostream>

#include <armnn/INetwork.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnnSerializer {

class ISerializer;
using ISerializerPtr = std::unique_ptr<ISerializer, void (*)(ISerializer*)>;

class ULNA_ARMNN_API ISerializer {
 public:
  static ISerializer* CreateRaw() { return new ISerializer; }
  static ISerializerPtr Create() { return {CreateRaw(), Destroy}; }
  static void Destroy(ISerializer* serializer) { delete serializer; }

  /// Takes a network that was built in code. Save a parsed one with `ulna convert`.
  void Serialize(const armnn::INetwork& network);
  bool SaveSerializedToStream(std::ostream& out) const {
    return static_cast<bool>(out << content_);
  }

 private:
  std::string content_;
};

}  // namespace armnnSerializer
// NOLINTEND(readability-identifier-naming, performance-*)
