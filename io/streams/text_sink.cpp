#include "io/streams/text_sink.hpp"

#include <zlib.h>

#include <cstddef>

#include "io/streams/bad_input.hpp"

namespace spgrad::detail::io {
namespace {

constexpr std::size_t sink_bytes = std::size_t{1} << 16;

}  // namespace

void TextSink::Closer::operator()(z_stream_s* stream) const {
  deflateEnd(stream);
  delete stream;
}

TextSink::TextSink(AtomicFile& file, bool gzip) : file_(&file) {
  if (!gzip) return;
  constexpr int gzip_wrapper = 16;
  constexpr int default_memory_level = 8;
  packed_.resize(sink_bytes);
  gzip_.reset(new z_stream{});
  if (deflateInit2(gzip_.get(), Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + gzip_wrapper,
                   default_memory_level, Z_DEFAULT_STRATEGY) != Z_OK) {
    out_of_memory("write gzip data");
  }
}

void TextSink::write(std::string_view text) {
  pending_.insert(pending_.end(), text.begin(), text.end());
  if (pending_.size() >= sink_bytes) flush(false);
}

void TextSink::finish() { flush(true); }

void TextSink::flush(bool last) {
  if (gzip_) {
    gzip_->next_in = reinterpret_cast<Bytef*>(pending_.data());
    gzip_->avail_in = static_cast<uInt>(pending_.size());
    do {
      gzip_->next_out = reinterpret_cast<Bytef*>(packed_.data());
      gzip_->avail_out = static_cast<uInt>(packed_.size());
      deflate(gzip_.get(), last ? Z_FINISH : Z_NO_FLUSH);  // it can't fail on a sound stream
      file_->write({packed_.data(), packed_.size() - gzip_->avail_out});
    } while (gzip_->avail_out == 0);
  } else {
    file_->write(pending_);
  }
  pending_.clear();
}

}  // namespace spgrad::detail::io
