#include "io/streams/zip_source.hpp"

#include <unistd.h>

#include "io/streams/bad_input.hpp"
#include "io/streams/system_call.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail::io {

zip_t* ZipSource::open(std::uint64_t directory_bytes, zip_error_t& error) {
  const ForkDelay delay;
  budget_ = directory_bytes;
  zip_source_t* source = zip_source_function_create(callback, this, &error);
  zip_t* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive == nullptr) zip_source_free(source);

  if (is_over_budget()) {
    zip_discard(archive);  // libzip may have settled for an end record that it could read
    reject(whole_file,
           "its zip directory is above the limit of {} bytes; if the file is sound, raise "
           "FileLimits::header_bytes",
           directory_bytes);
  }
  budget_ = UINT64_MAX;
  return archive;
}

zip_int64_t ZipSource::callback(void* self, void* data, zip_uint64_t size,
                                zip_source_cmd_t command) {
  return static_cast<ZipSource*>(self)->run(command, data, size);
}

zip_int64_t ZipSource::run(zip_source_cmd_t command, void* data, zip_uint64_t size) {
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
      return read(data, size);
    case ZIP_SOURCE_SEEK: {
      const zip_int64_t to = zip_source_seek_compute_offset(position_, size_, data, size, nullptr);
      if (to < 0) return -1;
      position_ = static_cast<std::uint64_t>(to);
      return 0;
    }
    case ZIP_SOURCE_TELL:
      return static_cast<zip_int64_t>(position_);
    case ZIP_SOURCE_STAT: {
      auto& status = *static_cast<zip_stat_t*>(data);
      status.size = size_;
      status.valid |= ZIP_STAT_SIZE;
      return sizeof status;
    }
    case ZIP_SOURCE_ERROR: {
      zip_error_t error{ZIP_ER_INCONS, 0, nullptr};
      return zip_error_to_data(&error, data, size);
    }
    default:  // Opening and closing are the caller's.
      return 0;
  }
}

zip_int64_t ZipSource::read(void* data, zip_uint64_t size) {
  if (is_over_budget()) return -1;
  const ssize_t count =
      uninterrupted([&] { return pread(descriptor_, data, size, static_cast<off_t>(position_)); });
  if (count < 0) return -1;
  position_ += static_cast<std::uint64_t>(count);
  bytes_read_ += static_cast<std::uint64_t>(count);
  return count;
}

bool ZipSource::is_over_budget() const {
  // What libzip searches to find the directory: the longest comment, and the end records.
  constexpr std::uint64_t tail_bytes = 65 << 10;
  return bytes_read_ > tail_bytes && bytes_read_ - tail_bytes > budget_;
}

}  // namespace spgrad::detail::io
