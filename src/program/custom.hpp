#pragma once

#include <string>

#include <ulna/model.hpp>

#include "program/traced_node.hpp"

namespace ulna {

/// Lowers a node that calls `custom`. The operator sees an omitted input as an empty tensor.
LowerNode custom_lowering(std::string name, CustomOperator custom, CustomAttributes attributes);

}  // namespace ulna
