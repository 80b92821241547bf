#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/tensor.hpp>

// Operators whose attributes don't say what they compute. They are never folded or saved.

namespace ulna::op {

/// A user's operator, which calls out to their code.
struct Custom {
  static constexpr std::string_view name = "custom";
  using Function =
      std::function<void(const Context&, std::span<const Tensor> in, std::span<const Tensor> out)>;

  std::string title;
  std::vector<TensorInfo> outputs;
  std::shared_ptr<const Function> run;

  void fields(auto& field) { field("name", title); }
};

/// What a back end made of some nodes. Only that back end knows what the blob holds.
struct Precompiled {
  static constexpr std::string_view name = "precompiled";

  std::string title;
  std::vector<TensorInfo> outputs;
  std::shared_ptr<const void> blob;

  void fields(auto& field) { field("name", title); }
};

}  // namespace ulna::op
