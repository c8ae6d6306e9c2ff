#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/streams/stream.hpp"
#include "src/core/fork.hpp"

struct archive;
struct archive_entry;

namespace spgrad::detail::io {

// The members of a tar archive, in one pass. As a stream it is the data of the current member.
class TarReader final : public Stream {
 public:
  struct Member {
    std::string path;
    bool is_plain_file;  // as opposed to a link, a folder or a file with holes
  };

  // It must not outlive `bytes`.
  explicit TarReader(Stream& bytes);

  // Moves to the next member. After the last it reads `bytes` to their end, where a checksum is.
  // A fault of the archive that `read` has thrown is thrown here again.
  std::optional<Member> next();

  std::size_t read(std::span<char> out) override;
  bool vouches_for(std::uint64_t /*count*/) const override { return false; }

 private:
  static std::ptrdiff_t supply(archive* tar, void* self, const void** data);
  void finish();
  [[noreturn]] void rethrow();

  Stream* bytes_;
  std::vector<char> buffer_;
  std::exception_ptr failure_;
  std::optional<ForkDelay> delay_;  // while libarchive may call iconv, which takes a lock
  std::unique_ptr<archive, void (*)(archive*)> tar_;
  std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry_;
};

}  // namespace spgrad::detail::io
