#include "backends/reference/backend.hpp"

namespace ulna::reference {
namespace {

class ReferenceBackend final : public Backend {
 public:
  std::vector<OperatorVersion> operators() const override { return all_operators(); }
  bool takes_moving_extents() const override { return true; }
  Support supports(const NodeView& /*node*/) const override { return Support::yes(); }

  std::unique_ptr<Workload> make_workload(const NodeView& node) const override {
    return make_plain_workload(node, "reference");
  }
};

}  // namespace

BackendInfo backend_info() {
  return {.id = "reference",
          .description = "Every operator in its plainest form, to check other back ends against",
          .make = [](const Options&, const BackendOptionValues&) {
            return std::make_unique<ReferenceBackend>();
          }};
}

}  // namespace ulna::reference
