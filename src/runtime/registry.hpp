#pragma once

#include <memory>

#include <ulna/backend/backend.hpp>
#include <ulna/options.hpp>
#include <ulna/session.hpp>

#include "runtime/plan.hpp"

namespace ulna {

/// The back ends that are part of the library. Their ids come before those of any others.
using BuiltIn = std::span<const BackendInfo>;

/// A runtime with the back ends that `options` names. It opens plug-ins only if a name needs them.
/// `options.threads` and `options.isa` reach the back ends as they are, so resolve them first.
/// Throws `invalid_argument` for an unknown back end or option, and `backend` for one that this
/// machine can't run.
std::shared_ptr<const Runtime> make_runtime(const Options& options, BuiltIn built_in);

// Behind `register_backend` and `list_backends`.
void add_backend(BackendInfo info, BuiltIn built_in);
std::vector<BackendStatus> describe_backends(const std::vector<std::filesystem::path>& paths,
                                             BuiltIn built_in);

}  // namespace ulna
