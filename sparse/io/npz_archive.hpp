#pragma once

#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "sparse/io/byte_source.hpp"
#include "sparse/io/zip_reader.hpp"

namespace spgrad::detail::io {

// An .npz file: a zip archive whose member "x.npy" is the array named "x".
class NpzArchive {
 public:
  // Rejects an archive of other things, such as a PyTorch checkpoint.
  NpzArchive(const ByteSource& file, const FileLimits& limits);

  // Sorted.
  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const;

  // Each takes a name that the archive has.
  Tensor array(const std::string& name);
  // An array of a sparse matrix, whose shape is not the result's and has no limits of its own.
  Tensor part(const std::string& name);
  std::string word(const std::string& name);

 private:
  template <class T>
  T read(const std::string& name, T (*reader)(Stream&, const FileLimits&),
         const FileLimits& limits);

  ZipReader zip_;
  FileLimits limits_;
  std::vector<std::string> names_;
};

}  // namespace spgrad::detail::io
