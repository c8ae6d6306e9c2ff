#include "sparse/io/content.hpp"

#include "sparse/io/bad_input.hpp"
#include "sparse/io/npy_header.hpp"

namespace spgrad::detail::io {

Content content_of(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return Content::zip;
  // safetensors has no magic, only a 64-bit length and a brace. The length's low bytes may well
  // spell one of the short magics below.
  if (start.size() > 8 && start.substr(5, 4) == "\0\0\0{"sv) return Content::safetensors;
  if (start.starts_with(npy_magic)) return Content::npy;
  if (start.starts_with("\x1f\x8b")) return Content::gzip;
  const bool is_pickle = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  return is_pickle ? Content::pickle : Content::text;
}

void reject_pickle() {
  reject(whole_file,
         "it is a Python pickle, as torch.save writes, which can run code and is never loaded; in "
         "Python, save it again with safetensors.torch.save_file, numpy.save or "
         "scipy.sparse.save_npz");
}

}  // namespace spgrad::detail::io
