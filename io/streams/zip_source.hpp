#pragma once

#include <zip.h>

#include <cstdint>

namespace spgrad::detail::io {

// Lets libzip read a regular file. Given the descriptor instead, it would parse a directory of any
// size, and parse it again for each of the thousands of end records that a file can hold.
class ZipSource {
 public:
  // The descriptor stays the caller's.
  ZipSource(int descriptor, std::uint64_t size) : descriptor_(descriptor), size_(size) {}
  ZipSource(const ZipSource&) = delete;
  ZipSource& operator=(const ZipSource&) = delete;

  // An archive that must not outlive this, or else null, with libzip's reason in `error`. Rejects
  // one whose directory takes more than `directory_bytes` of reading.
  zip_t* open(std::uint64_t directory_bytes, zip_error_t& error);

 private:
  static zip_int64_t callback(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command);
  zip_int64_t run(zip_source_cmd_t command, void* data, zip_uint64_t size);
  zip_int64_t read(void* data, zip_uint64_t size);
  bool is_over_budget() const;

  int descriptor_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t budget_ = UINT64_MAX;
};

}  // namespace spgrad::detail::io
