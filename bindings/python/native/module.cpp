// `ulna._native`. Its types are in ../ulna/_native.pyi.

#include <new>

#include <ulna/ulna.hpp>

#include "arrays.hpp"
#include "base/limits.hpp"
#include "generator.hpp"
#include "loading.hpp"
#include "records.hpp"
#include "runner.hpp"

namespace ulna::python {
namespace {

using namespace nb::literals;

const char* exception_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument: return "InvalidArgumentError";
    case ErrorKind::io: return "FileError";
    case ErrorKind::invalid_model: return "InvalidModelError";
    case ErrorKind::unsupported: return "UnsupportedError";
    case ErrorKind::backend: return "BackendError";
    case ErrorKind::out_of_memory: return "OutOfMemoryError";
    case ErrorKind::cancelled: return "CancelledError";
    case ErrorKind::internal: break;
  }
  return "InternalError";
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // What a signal handler raised is still pending, and is the one to report.
    if (error.kind() == ErrorKind::cancelled && PyErr_Occurred() != nullptr) return;
    // Escapes, unlike the surrogates that names use, can be printed on any terminal.
    const std::string text = error.what();
    const nb::object message =
        checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
    const nb::object type = nb::module_::import_("ulna._errors").attr(exception_name(error.kind()));
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

void load_into(Runner* self, nb::handle request) {
  new (self) Runner(load_session(request));
}

void clone_into(Runner* self, Runner& original) {
  new (self) Runner(without_gil([&] { return original.session().clone(); }));
}

void signature_into(Runner* self, Runner& original, const std::string& name) {
  new (self) Runner(without_gil([&] { return original.session().with_signature(name); }));
}

/// Whether a DLPack capsule says that it must not be written to, or holds only a copy.
bool is_marked_read_only(nb::handle capsule) {
  struct VersionedTensor {
    uint32_t major;
    uint32_t minor;
    void* context;
    void (*deleter)(void*);
    uint64_t flags;
  };
  constexpr const char* name = "dltensor_versioned";
  constexpr uint64_t read_only_or_copied = 0b11;
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return false;
  const auto* tensor = static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return (tensor->flags & read_only_or_copied) != 0;
}

void define_runner(nb::module_& module) {
  nb::class_<Runner> runner(module, "Runner");
  define_tools(module, runner);
  runner.def("__init__", clone_into)
      .def("__init__", signature_into)
      .def("__init__", load_into)
      .def("run", &Runner::run, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "Runs the model on a dict or a list of arrays, and returns its outputs by name.\n\n"
           "`out` holds an array for each output, which is then written in place.")
      .def("_run_gl", &Runner::run_gl)
      .def("__call__", &Runner::call_with, "inputs"_a, "out"_a = nb::none(),
           "Runs the model on positional inputs, or on a dict of them. Returns its one output, or "
           "a tuple of several.")
      .def("profile", &Runner::profile, "inputs"_a.none(), "Runs once, and says where time went.")
      .def(
          "report",
          [](Runner& self) {
            return to_record(without_gil([&] { return self.session().report(); }));
          },
          "The plan: each step and its back end, the edges between back ends, and the memory.")
      .def(
          "cancel", [](Runner& self) { self.session().cancel(); },
          "Makes the runs that other threads have under way raise `CancelledError`.")
      .def(
          "reset", [](Runner& self) { without_gil([&] { self.session().reset(); }); },
          "Returns the model's state to its initial values.")
      .def_prop_ro("inputs", &Runner::input_records)
      .def_prop_ro("outputs", &Runner::output_records)
      .def_prop_ro("format", [](Runner& self) { return self.session().model().format(); })
      .def_prop_ro("operators", [](Runner& self) { return self.session().model().operators(); })
      .def_prop_ro("signatures",
                   [](Runner& self) { return tuple_of(self.session().model().signatures()); })
      .def_prop_ro("backends",
                   [](Runner& self) { return tuple_of(self.session().options().backends); })
      .def_prop_ro("threads", [](Runner& self) { return self.session().options().threads; })
      .def_prop_ro("memory_limit",
                   [](Runner& self) { return self.session().options().memory_limit; })
      .def_prop_ro("isa", [](Runner& self) { return self.session().options().isa; });
}

void define_module(nb::module_& module) {
  import_numpy();
  // A session that a daemon thread still holds at exit is no leak, and a library shouldn't print.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);

  module.attr("LATEST_ONNX_OPSET") = limits::onnx_opset;
  module.attr("MAX_RANK") = Shape::max_rank;
  define_runner(module);
  define_generator(module);
  module.def("backends", [](const std::vector<std::filesystem::path>& paths) {
    return to_records(list_backends(paths));
  });
  module.def("bundled_models", bundled_models);
  module.def("is_saved_language_model", is_saved_language_model);
  module.def("saved_text", [](const std::filesystem::path& path, const std::string& name) {
    const std::optional<std::string> content = saved_text(path, name);
    return content ? nb::object(nb::bytes(content->data(), content->size())) : nb::none();
  });
  module.def("instruction_sets", instruction_sets);
  module.def("is_marked_read_only", is_marked_read_only);
  module.def("version", version);
}

}  // namespace
}  // namespace ulna::python

NB_MODULE(_native, module) {
  ulna::python::define_module(module);
}
