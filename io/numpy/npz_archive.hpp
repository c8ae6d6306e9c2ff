#pragma once

#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/checkpoint.hpp"
#include "io/numpy/npy.hpp"
#include "io/streams/input_file.hpp"
#include "io/streams/zip_reader.hpp"

namespace spgrad::detail::io {

// An .npz file: a zip archive whose member "x.npy" is the array named "x".
class NpzArchive final : public Checkpoint {
 public:
  // Rejects an archive of other things, such as a PyTorch checkpoint.
  NpzArchive(const InputFile& file, const FileLimits& limits);

  std::vector<std::string> names() const override { return names_; }
  bool has(const std::string& name) const;

  // Each takes names that the archive has.
  std::vector<Tensor> read(const std::vector<std::string>& names) override;
  // An array of a sparse matrix, whose shape is not the result's and has no limits of its own.
  NpyArray part(const std::string& name);
  std::string word(const std::string& name);

 private:
  template <class T>
  T read_member(const std::string& name, T (*reader)(Stream&, const FileLimits&),
                const FileLimits& limits);

  ZipReader zip_;
  FileLimits limits_;
  std::vector<std::string> names_;
};

}  // namespace spgrad::detail::io
