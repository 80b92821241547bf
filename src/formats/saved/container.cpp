#include "formats/saved/container.hpp"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/checksum.hpp"
#include "base/fail.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/saved/saved.hpp"
#include "os/draft_file.hpp"

namespace ulna::saved {
namespace {

template <class Plain>
Plain read_plain(std::span<const std::byte> bytes) {
  Plain value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace

bool recognises(std::span<const std::byte> bytes) {
  const auto name = std::as_bytes(std::span(magic)).first(4);
  return bytes.size() >= name.size() && std::ranges::equal(bytes.first(name.size()), name);
}

Header verified_header(std::span<const std::byte> head, uint64_t size) {
  constexpr size_t least_size = sizeof(Header) + sizeof(uint64_t);
  check_model(size >= least_size && head.size() >= sizeof(Header), "it is truncated; {}",
              remedy_for_damage);
  const auto header = read_plain<Header>(head);
  check_model(header.start == magic, "its line ends have been changed; {}", remedy_for_damage);
  check_supported(header.version >= 1 && header.version <= format_version,
                  "it has version {} of the format, and this release reads 1 to {}; upgrade Ulna",
                  header.version, format_version);
  const uint64_t content = size - least_size;
  check_model(
      header.structure_bytes <= content && header.data_bytes == content - header.structure_bytes,
      "it is truncated or damaged; {}", remedy_for_damage);
  return header;
}

const wire::Model& verified_structure(std::span<const std::byte> bytes) {
  flatbuffers::Verifier verifier = flat::verifier_of(bytes);
  check_model(wire::VerifyModelBuffer(verifier),
              "its structure is malformed; save the model again");
  return *wire::GetModel(bytes.data());
}

Container::Container(std::shared_ptr<const ModelFile> content)
    : file(std::move(content)), header(verified_header(file->bytes(), file->bytes().size())) {
  const auto bytes = file->bytes();
  check_model(Checksum::of(bytes.first(bytes.size() - sizeof(uint64_t))) ==
                  read_plain<uint64_t>(bytes.last(sizeof(uint64_t))),
              "its checksum is wrong, so it is damaged; {}", remedy_for_damage);
  file->rest();
  structure = &verified_structure(bytes.subspan(sizeof header, header.structure_bytes));
  data = bytes.subspan(sizeof header + header.structure_bytes, to_size(header.data_bytes));
}

void write_container(const std::filesystem::path& path, const wire::ModelT& structure,
                     uint64_t data_bytes, size_t blocks, FunctionRef<Buffer(size_t)> block) {
  flatbuffers::FlatBufferBuilder builder;
  // Otherwise -0 would be taken for the default.
  builder.ForceDefaults(true);
  builder.Finish(wire::Model::Pack(builder, &structure));
  const size_t before_data = round_up(sizeof(Header) + builder.GetSize(), data_alignment);
  const Header header{.structure_bytes = static_cast<uint32_t>(before_data - sizeof(Header)),
                      .data_bytes = data_bytes};

  DraftFile file(path);
  Checksum checksum;
  uint64_t written = 0;
  const auto append = [&](std::span<const std::byte> bytes) {
    file.append(bytes);
    checksum.add(bytes);
    written += bytes.size();
  };
  const auto align = [&] {
    constexpr std::array<std::byte, data_alignment> zeros{};
    append(std::span(zeros).first(round_up(written, data_alignment) - written));
  };
  append(std::as_bytes(std::span(&header, 1)));
  append(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
  align();
  for (size_t i = 0; i < blocks; ++i) {
    append(block(i).bytes);
    align();
  }
  const uint64_t sum = checksum.value();
  file.append(std::as_bytes(std::span(&sum, 1)));
  file.sync();
  file.commit();
}

}  // namespace ulna::saved
