#pragma once

#include <ulna/generator.hpp>
#include <ulna/session.hpp>

#include "casters.hpp"

namespace ulna::python {

/// Makes a session from a `ulna._session.Request`, whose fields Python has already checked.
/// The session borrows the request's callbacks, so the caller keeps the request alive. That way
/// the garbage collector sees every reference, and no destructor needs the GIL.
Session load_session(nb::handle request);
/// The same for a request that names a language model's folder.
Generator load_generator(nb::handle request);

}  // namespace ulna::python
