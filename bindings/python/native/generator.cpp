#include "generator.hpp"

#include <new>
#include <optional>

#include <nanobind/stl/optional.h>

#include "arrays.hpp"
#include "loading.hpp"
#include "records.hpp"

namespace ulna::python {
namespace {

using namespace nb::literals;
using Tokens = std::vector<Token>;

Generation start_generation(Generator& self, const Tokens& prompt,
                            std::optional<int64_t> max_tokens, std::optional<Tokens> stop,
                            std::optional<double> temperature, int64_t top_k, double top_p,
                            double penalty, std::optional<uint64_t> seed) {
  const GenerateOptions options{
      max_tokens, std::move(stop), {temperature, top_k, top_p, penalty, seed}};
  return without_gil([&] { return self.generate(prompt, options); });
}

// No Python code runs between the history's taking a token and the caller's getting it, so a
// KeyboardInterrupt can't come between them.
Token next_token(Generation& self) {
  const std::optional<Token> token = without_gil([&] { return self.next(); });
  if (!token) throw nb::stop_iteration();
  return *token;
}

nb::object logits_of(Generator& self) {
  const std::vector<float> logits = without_gil([&] { return self.logits(); });
  return to_array(Tensor({std::ssize(logits)}, logits));
}

void encode_array(Generator& self, nb::handle array) {
  const Tensor features = view_of(array, self.encoder().value().inputs().front().info.type).value();
  without_gil([&] { self.encode(features); });
}

}  // namespace

void define_generator(nb::module_& module) {
  nb::class_<Generation>(module, "Generation")
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__next__", next_token);

  nb::class_<Generator>(module, "Generator")
      .def("__init__", [](Generator* self,
                          nb::handle request) { new (self) Generator(load_generator(request)); })
      // A generation needs the callbacks that its generator's request holds.
      .def("_generate", start_generation, "prompt"_a, "max_tokens"_a.none(), "stop"_a.none(),
           "temperature"_a.none(), "top_k"_a, "top_p"_a, "repetition_penalty"_a, "seed"_a.none(),
           nb::keep_alive<0, 1>())
      .def("_append",
           [](Generator& self, const Tokens& tokens) { without_gil([&] { self.append(tokens); }); })
      .def("_save",
           [](const Generator& self, const std::filesystem::path& path) {
             without_gil([&] { save(self, path); });
           })
      .def("_rewind",
           [](Generator& self, size_t length) { without_gil([&] { self.rewind(length); }); })
      .def("_encode_tokens",
           [](Generator& self, const Tokens& tokens) { without_gil([&] { self.encode(tokens); }); })
      .def("_encode_array", encode_array)
      .def("_profile",
           [](Generator& self, const Tokens& tokens) {
             return to_records(without_gil([&] { return self.profile(tokens); }));
           })
      .def(
          "reset", [](Generator& self) { without_gil([&] { self.reset(); }); },
          "Forgets the whole history, and what was encoded.")
      .def("cancel", &Generator::cancel,
           "Makes the calls that are under way, and the next step of an unfinished `generate`, "
           "raise `CancelledError`.")
      .def_prop_ro("logits", logits_of, "The float32 score of each token as the next one.")
      .def_prop_ro("tokens", &Generator::tokens, "Every token that was given or yielded.")
      .def_prop_ro("context_length", &Generator::context_length)
      .def_prop_ro("vocabulary_size", &Generator::vocabulary_size)
      .def_prop_ro("end_tokens", [](Generator& self) { return tuple_of(self.end_tokens()); })
      .def_prop_ro("threads", [](Generator& self) { return self.options().threads; })
      .def_prop_ro("encoder_input", [](Generator& self) {
        return self.encoder() ? to_record(self.encoder()->inputs().front()) : nb::none();
      });
}

}  // namespace ulna::python
