#pragma once

#include <armnn/Types.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

/// The back ends that this machine can run. Others come as Ulna's plug-ins.
class ULNA_ARMNN_API BackendRegistry {
 public:
  BackendIdSet GetBackendIds() const { return ids_; }
  std::string GetBackendIdsAsString() const;
  bool IsBackendRegistered(const BackendId& id) const { return ids_.count(id) > 0; }
  size_t Size() const { return ids_.size(); }

 private:
  friend ULNA_ARMNN_API BackendRegistry& BackendRegistryInstance();
  BackendRegistry();

  BackendIdSet ids_;
};

ULNA_ARMNN_API BackendRegistry& BackendRegistryInstance();

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
