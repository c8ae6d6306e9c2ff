#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "io/streams/atomic_file.hpp"

struct z_stream_s;

namespace spgrad::detail::io {

// Text on its way to a file, through gzip if asked.
class TextSink {
 public:
  TextSink(AtomicFile& file, bool gzip);

  void write(std::string_view text);
  // Comes after the last write.
  void finish();

 private:
  struct Closer {
    void operator()(z_stream_s* stream) const;
  };

  void flush(bool last);

  AtomicFile* file_;
  std::vector<char> pending_;
  std::vector<char> packed_;
  std::unique_ptr<z_stream_s, Closer> gzip_;  // null for plain text
};

}  // namespace spgrad::detail::io
