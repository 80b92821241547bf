#pragma once

#include <span>
#include <string>
#include <string_view>

#include <ulna/model.hpp>

// The inputs and outputs of a model that aren't plain tensors of numbers.

namespace ulna {

/// Such as "float32[2,3]", or "optional sequence of float32[...]".
std::string declared_type(const TensorSpec& spec);

/// Whether it is always one tensor, of a type that back ends know.
bool is_plain(const TensorSpec& spec);

/// Refuses any other, for an interface that messages call `user`.
void require_plain_ports(std::span<const TensorSpec> inputs, std::span<const TensorSpec> outputs,
                         std::string_view user, std::string_view remedy);

}  // namespace ulna
