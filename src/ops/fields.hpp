#pragma once

#include "ops/definition.hpp"
#include "ops/op.hpp"

// Between an operator's members and the four types of attribute that files and plug-ins know.

namespace ulna::op {

Attribute::Value read(const Field& field);
/// Throws if the member can't take the value.
void write(const Field& field, const Attribute::Value& value);

}  // namespace ulna::op
