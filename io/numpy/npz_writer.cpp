#include "io/numpy/npz_writer.hpp"

#include <zip.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "io/elements.hpp"
#include "io/numpy/npy.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/zip_error.hpp"
#include "sparse/pattern/pattern.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail::io {
namespace {

struct Member {
  const char* name;
  NpyImage image;
};

// Lets libzip write to an AtomicFile. Given a path, it would rename a file that it hasn't synced.
class Destination {
 public:
  explicit Destination(AtomicFile& file) : file_(&file) {}

  static zip_int64_t callback(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& destination = *static_cast<Destination*>(self);
    try {
      return destination.run(command, data, size);
    } catch (...) {  // kept, as it must not unwind through C
      destination.failure_ = std::current_exception();
      return -1;
    }
  }

  [[noreturn]] void rethrow(zip_error_t* error) const {
    if (failure_) std::rethrow_exception(failure_);
    if (is_out_of_memory(*error)) out_of_memory("write a zip archive");
    reject(whole_file, "libzip cannot write it (error {}); save it as .mtx.gz instead",
           zip_error_code_zip(error));
  }

 private:
  zip_int64_t run(zip_source_cmd_t command, void* data, zip_uint64_t size) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_WRITE:
        file_->write({static_cast<const char*>(data), size});
        return static_cast<zip_int64_t>(size);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto& seek = *static_cast<const zip_source_args_seek_t*>(data);
        file_->seek(seek.offset, seek.whence);
        return 0;
      }
      case ZIP_SOURCE_TELL_WRITE:
        return file_->seek(0, SEEK_CUR);
      case ZIP_SOURCE_ERROR: {
        zip_error_t error{ZIP_ER_WRITE, 0, nullptr};
        return zip_error_to_data(&error, data, size);
      }
      default:  // It reads as an empty file, and the AtomicFile's owner commits.
        return 0;
    }
  }

  AtomicFile* file_;
  std::exception_ptr failure_;
};

zip_buffer_fragment_t fragment(std::span<const char> bytes) {
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

bool add(zip_t* archive, const Member& member) {
  const std::array parts{fragment(member.image.header), fragment(member.image.elements)};
  zip_source_t* source =
      zip_source_buffer_fragment(archive, parts.data(), member.image.elements.empty() ? 1 : 2, 0);
  if (source == nullptr) return false;
  const zip_int64_t added = zip_file_add(archive, member.name, source, 0);
  if (added < 0) {
    zip_source_free(source);
    return false;
  }
  // Higher levels take several times as long, and gain little on numbers.
  constexpr zip_uint32_t level = 1;
  // 1980-01-01, as in NumPy's archives, so that equal matrices give equal files.
  constexpr zip_uint16_t date = 1 << 5 | 1;
  const auto index = static_cast<zip_uint64_t>(added);
  return zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, level) == 0 &&
         zip_file_set_dostime(archive, index, 0, date, 0) == 0;
}

void write_zip(AtomicFile& file, const std::vector<Member>& members) {
  const ForkDelay delay;
  Destination destination(file);
  zip_error_t error;
  zip_error_init(&error);
  errno = 0;
  zip_source_t* source = zip_source_function_create(Destination::callback, &destination, &error);
  if (source == nullptr) destination.rethrow(&error);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, &error), zip_discard);
  if (!archive) {
    zip_source_free(source);
    destination.rethrow(&error);
  }
  for (const Member& member : members) {
    if (!add(archive.get(), member)) destination.rethrow(zip_get_error(archive.get()));
  }
  if (zip_close(archive.get()) != 0) destination.rethrow(zip_get_error(archive.get()));
  static_cast<void>(archive.release());  // zip_close has freed it
}

template <class T>
NpyImage integers(std::span<const T> list) {
  return npy_image({reinterpret_cast<const char*>(list.data()), list.size_bytes()}, dtype_of<T>(),
                   {std::ssize(list)});
}

}  // namespace

void write_npz(AtomicFile& file, const SparseParts& matrix) {
  const Pattern& pattern = *matrix.pattern;
  const bool is_csr = matrix.layout == SparseLayout::csr;
  const std::array shape{pattern.rows(), pattern.cols()};
  std::vector<Member> members{
      {"format.npy", npy_image(is_csr ? "csr" : "coo")},
      {"shape.npy", integers<std::int64_t>(shape)},
      {"data.npy", npy_image(bytes_of(matrix.values), matrix.values.dtype(), {pattern.nnz()})},
      {is_csr ? "indices.npy" : "col.npy", integers(pattern.col_indices())}};

  // SciPy's sparse arrays widen both index arrays if either is 64-bit.
  HostVector<std::int32_t> narrow_offsets;
  if (!is_csr) {
    members.push_back({"row.npy", integers(pattern.row_indices())});
  } else if (pattern.nnz() > INT32_MAX) {
    members.push_back({"indptr.npy", integers(pattern.row_offsets())});
  } else {
    narrow_offsets.assign(pattern.row_offsets().begin(), pattern.row_offsets().end());
    members.push_back({"indptr.npy", integers<std::int32_t>(narrow_offsets)});
  }
  write_zip(file, members);
}

}  // namespace spgrad::detail::io
