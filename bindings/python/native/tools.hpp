#pragma once

#include "runner.hpp"

namespace ulna::python {

/// What lies between running a model and shipping it. `ulna._session` checks the arguments.
void define_tools(nb::module_& module, nb::class_<Runner>& runner);

}  // namespace ulna::python
