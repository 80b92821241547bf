#pragma once

#include "casters.hpp"

namespace ulna::python {

/// Binds `Generator` and `Generation`. `ulna._generator` checks the types of the arguments.
void define_generator(nb::module_& module);

}  // namespace ulna::python
