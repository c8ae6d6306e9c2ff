#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace spgrad::bench {

// Whether the name ends in .mtx, .mtx.gz, .tar, .tar.gz or .tgz, in either case.
bool names_a_matrix(const std::filesystem::path& file);

// The file's name without that ending.
std::string matrix_name(const std::filesystem::path& file);

// Whether the name ends in .npz or .safetensors, or is that of an index of shards.
bool names_tensors(const std::filesystem::path& file);

enum class Formats { matrix_market, also_tensors };

// The file itself, or a folder's matrix files in order. Throws if there are none. A folder's tar
// archive is left out if it holds no matrix, or lies beside its unpacked matrix. Its shards
// are taken one by one, without their index.
std::vector<std::filesystem::path> matrix_files(const std::filesystem::path& file_or_folder,
                                                Formats formats = Formats::matrix_market);

}  // namespace spgrad::bench
