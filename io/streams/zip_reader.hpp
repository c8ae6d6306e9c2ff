#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <spgrad/io.hpp>
#include <string>
#include <vector>

#include "io/limits.hpp"
#include "io/streams/input_file.hpp"
#include "io/streams/zip_source.hpp"

namespace spgrad::detail::io {

// The members of a zip archive, by name. It must not outlive its file.
class ZipReader {
 public:
  // Takes a regular file.
  ZipReader(const InputFile& file, const FileLimits& limits);

  // Sorted.
  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return members_.contains(name); }
  // A member that the archive has. The stream must not outlive the reader.
  std::unique_ptr<Stream> open(const std::string& name);

 private:
  ZipSource source_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_;
  std::map<std::string, std::uint64_t> members_;  // to libzip's index
  InflationBudget budget_;
};

}  // namespace spgrad::detail::io
