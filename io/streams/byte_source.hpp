#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/limits.hpp"
#include "io/streams/content.hpp"
#include "io/streams/stream.hpp"

struct z_stream_s;

namespace spgrad::detail::io {

// The bytes of a file or of an archive's member, inflated if they are gzip.
class ByteSource final : public Stream {
 public:
  // It must outlive neither argument.
  ByteSource(Stream& stored, InflationBudget& budget);

  // What the bytes are, once inflated.
  Content content() const { return content_; }
  bool is_gzipped() const { return gzip_ != nullptr; }

  std::size_t read(std::span<char> out) override;
  bool vouches_for(std::uint64_t count) const override;
  void skip(std::uint64_t count) override;

 private:
  struct Closer {
    void operator()(z_stream_s* stream) const;
  };

  void peek();
  void start_inflating();
  std::size_t fill(std::span<char> out);
  bool has_input();
  std::size_t inflate_some(std::span<char> out);

  Stream* stored_;
  InflationBudget* budget_;
  Content content_ = Content::text;
  std::string peeked_;                        // read to tell the content, and not yet handed out
  std::unique_ptr<z_stream_s, Closer> gzip_;  // null for plain bytes, which need none of the rest
  std::vector<char> buffer_;
  std::span<char> input_;       // the part of buffer_ not yet used
  bool inside_member_ = false;  // a gzip file is a series of members
};

}  // namespace spgrad::detail::io
