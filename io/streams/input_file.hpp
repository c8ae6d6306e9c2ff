#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "io/streams/stream.hpp"

namespace spgrad::detail::io {

// The bytes of a file as they are stored. A pipe will do.
class InputFile final : public Stream {
 public:
  explicit InputFile(const std::filesystem::path& path);
  ~InputFile() override;

  std::size_t read(std::span<char> out) override;
  bool vouches_for(std::uint64_t count) const override;
  void skip(std::uint64_t count) override;
  // Known for a regular file.
  std::optional<std::uint64_t> size() const { return size_; }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
  std::optional<std::uint64_t> size_;
  std::uint64_t position_ = 0;
  bool has_ended_ = false;  // a terminal or a FIFO would go on after its end
};

}  // namespace spgrad::detail::io
