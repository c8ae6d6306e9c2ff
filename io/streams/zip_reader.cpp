#include "io/streams/zip_reader.hpp"

#include <zip.h>

#include <algorithm>
#include <cerrno>

#include "io/names.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/zip_error.hpp"
#include "src/core/fork.hpp"

namespace spgrad::detail::io {
namespace {

[[noreturn]] void reject_archive(int code) {
  if (code == ZIP_ER_NOPASSWD || code == ZIP_ER_ENCRNOTSUPP || code == ZIP_ER_COMPNOTSUPP) {
    reject(whole_file,
           "the zip archive is encrypted, or compressed other than by deflate; write it again with "
           "NumPy or SciPy");
  }
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> owner(&error, zip_error_fini);
  reject(whole_file, "the zip archive is truncated or corrupt ({}); copy or download it again",
         zip_error_strerror(&error));
}

[[noreturn]] void reject_archive(const zip_error_t* error) {
  if (is_out_of_memory(*error)) out_of_memory("read a zip archive");
  reject_archive(zip_error_code_zip(error));
}

zip_t* open_archive(ZipSource& source, const FileLimits& limits) {
  zip_error_t error;
  zip_error_init(&error);
  errno = 0;
  zip_t* archive = source.open(limits.header_bytes, error);
  if (archive == nullptr) reject_archive(&error);
  return archive;
}

// Gives no more than the size in the archive's directory, which libzip alone would.
class MemberStream final : public Stream {
 public:
  MemberStream(zip_t* archive, const zip_stat_t& entry)
      : file_(zip_fopen_index(archive, entry.index, 0), zip_fclose), left_(entry.size) {
    if (!file_) reject_archive(zip_get_error(archive));
  }

  std::size_t read(std::span<char> out) override {
    constexpr std::size_t step = std::size_t{1} << 30;  // zlib counts in 32 bits
    std::size_t filled = 0;
    while (filled < out.size()) {
      const auto room = std::min<std::uint64_t>({out.size() - filled, step, std::max(left_, one)});
      errno = 0;
      const zip_int64_t count = zip_fread(file_.get(), out.data() + filled, room);
      if (count < 0) reject_archive(zip_file_get_error(file_.get()));
      if (count == 0) break;
      if (left_ == 0) reject_archive(ZIP_ER_INCONS);
      filled += static_cast<std::size_t>(count);
      left_ -= static_cast<std::uint64_t>(count);
    }
    return filled;
  }

  bool vouches_for(std::uint64_t count) const override {
    if (count > left_) reject_truncated("its data");
    return false;
  }

 private:
  static constexpr std::uint64_t one = 1;  // a read past the end is what checks the CRC

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
  std::uint64_t left_;
};

}  // namespace

ZipReader::ZipReader(const InputFile& file, const FileLimits& limits)
    : source_(file.descriptor(), file.size().value()),
      archive_(open_archive(source_, limits), zip_discard),
      budget_(limits) {
  const auto count = static_cast<std::uint64_t>(zip_get_num_entries(archive_.get(), 0));
  for (std::uint64_t i = 0; i < count; ++i) {
    const char* name = zip_get_name(archive_.get(), i, 0);
    if (name == nullptr) reject_archive(zip_get_error(archive_.get()));
    if (!members_.emplace(name, i).second) {
      reject(whole_file, "the zip archive has two members named {}; write it again from scratch",
             quoted_name(name));
    }
  }
}

std::vector<std::string> ZipReader::names() const { return keys_of(members_); }

std::unique_ptr<Stream> ZipReader::open(const std::string& name) {
  const ForkDelay delay;  // newer versions of libzip convert the member's date only now
  zip_stat_t entry;
  errno = 0;
  if (zip_stat_index(archive_.get(), members_.at(name), 0, &entry) != 0) {
    reject_archive(zip_get_error(archive_.get()));
  }
  if (entry.comp_method != ZIP_CM_STORE) {
    // NumPy writes no other, and the decoders of others size their memory from the data's claims.
    if (entry.comp_method != ZIP_CM_DEFLATE) reject_archive(ZIP_ER_COMPNOTSUPP);
    budget_.spend(entry.size);
  }
  return std::make_unique<MemberStream>(archive_.get(), entry);
}

}  // namespace spgrad::detail::io
