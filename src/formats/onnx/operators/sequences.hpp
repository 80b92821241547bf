#pragma once

#include <map>
#include <string_view>

#include "formats/onnx/rules.hpp"

// A sequence takes two slots. Its own holds the elements of all its items, end to end, and its
// outline lists each item's rank and extents. An operator gets the outline of the sequence that it
// reads after all its other inputs, and gives that of its result as a second output.

namespace ulna::onnx {

/// From the slot of each sequence to that of its outline.
using Outlines = std::map<Slot, Slot>;

std::vector<Rule> sequence_rules();

/// Whether the operator's first input is a sequence, and whether its output is.
bool reads_sequence(std::string_view name);
bool gives_sequence(std::string_view name);

}  // namespace ulna::onnx
