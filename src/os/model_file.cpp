#include "os/model_file.hpp"

#include "os/file_copy.hpp"
#include "os/pages.hpp"

namespace ulna {
namespace {

/// Each process may as well read a smaller file as share a copy of it.
constexpr int64_t least_cached_bytes = int64_t{1} << 20;

Key name_of_copy(uint64_t digest) {
  return Key{}.with("model", digest);
}

}  // namespace

/// An object, and not a deleter, which would keep the file open while any weak pointer lasts.
class ModelFile::Lease {
 public:
  Lease(const Context& context, std::shared_ptr<const ModelFile> file, Bytes range, bool consumes)
      : file_(std::move(file)),
        range_(range),
        consumes_(consumes),
        read_backs_(file_->copy_ ? file_->copy_->pin(context, range_) : 0) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    if (file_->copy_) {
      file_->copy_->unpin(range_, consumes_);
    } else if (consumes_ && !file_->path_.empty() && range_.size() >= FileCopy::least_dropped) {
      release_pages(range_);
    }
  }

  int read_backs() const { return read_backs_; }

 private:
  std::shared_ptr<const ModelFile> file_;
  Bytes range_;
  bool consumes_;
  int read_backs_;
};

std::shared_ptr<const ModelFile> ModelFile::read(InputFile file, const CacheFolder& cache) {
  const std::shared_ptr<ModelFile> made(new ModelFile);
  made->path_ = file.path();
  made->cache_ = cache.as_private_as(file.permissions());
  if (cache && file.stamp().size >= least_cached_bytes) {
    made->share(std::move(file));
  } else {
    made->copy(std::move(file));
  }
  made->name_by_content();
  return made;
}

std::shared_ptr<const ModelFile> ModelFile::copy_of(Bytes bytes, const CacheFolder& cache) {
  const std::shared_ptr<ModelFile> made(new ModelFile);
  made->cache_ = cache;
  Context().require_room(bytes.size());
  made->content_ = copy_to_buffer(bytes);
  made->digest_ = FileCopy::digest_of(made->bytes());
  made->name_by_content();
  return made;
}

void ModelFile::copy(InputFile file) {
  copy_ = std::make_shared<FileCopy>(std::move(file));
  content_ = {copy_->bytes(), copy_};
  digest_ = copy_->digest();
}

void ModelFile::share(InputFile file) {
  const FileStamp stamp = file.stamp();
  const auto read_and_hash = [&] {
    copy(std::move(file));
    return Key{.low = digest_};
  };
  digest_ = cache_.digest_of(stamp, read_and_hash).low;
  if (map_cached_copy()) return;
  if (!copy_) read_and_hash();
  cache_.write_large(name_of_copy(digest_), bytes());
  map_cached_copy();
  cache_.trim();
}

bool ModelFile::map_cached_copy() {
  Buffer cached = cache_.read_large(name_of_copy(digest_));
  if (cached.bytes.empty()) return false;
  // Checking it may have brought in every page.
  release_pages(cached.bytes);
  content_ = std::move(cached);
  copy_.reset();
  return true;
}

void ModelFile::name_by_content() {
  if (cache_) key_ = Key{}.with(digest_, bytes().size());
}

void ModelFile::rest() const {
  if (!copy_ && !path_.empty()) release_pages(bytes());
}

std::shared_ptr<const ModelFile> ModelFile::part(Bytes range,
                                                 std::shared_ptr<const Parts> all) const {
  const std::shared_ptr<ModelFile> made(new ModelFile(*this));
  const auto offset = static_cast<uint64_t>(range.data() - bytes().data());
  made->content_.bytes = range;
  made->digest_ = digest_ + offset;
  made->key_ = key_.with("part", offset);
  made->whole_ = shared_from_this();
  made->neighbours_ = std::move(all);
  return made;
}

std::shared_ptr<const ModelFile> ModelFile::neighbour(std::string_view name) const {
  const auto found = neighbours_->find(name);
  return found == neighbours_->end() ? nullptr : whole_->part(found->second, neighbours_);
}

Buffer ModelFile::hold(Bytes range) const {
  return {range, std::make_shared<const Lease>(Context(), shared_from_this(), range, false)};
}

ModelFile::Consumed ModelFile::consume(const Context& context, Bytes range) const {
  const auto lease = std::make_shared<const Lease>(context, shared_from_this(), range, true);
  return {{range, lease}, lease->read_backs()};
}

}  // namespace ulna
