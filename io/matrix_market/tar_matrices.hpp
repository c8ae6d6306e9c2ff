// The Matrix Market files in a tar archive, as the SuiteSparse collection and others ship them.
#pragma once

#include <optional>
#include <spgrad/io.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "io/entries.hpp"
#include "io/streams/stream.hpp"
#include "src/core/function_ref.hpp"

namespace spgrad::detail::io {

// Each reads the whole archive once, so that a pipe will do.

// The paths of the .mtx and .mtx.gz members, sorted.
std::vector<std::string> tar_matrix_names(Stream& bytes, const FileLimits& limits);

// What `read` makes of the member that `name` picks, which may lack folders and the extension.
// Without a name it is the main matrix: NAME/NAME.mtx, or else NAME.mtx if any others are NAME_*.
// If there is none, the error says `how_to_pick` one. The result is that of the last call of
// `read`.
Stored read_tar_matrix(Stream& bytes, std::optional<std::string_view> name,
                       const FileLimits& limits, FunctionRef<Stored(Stream&)> read,
                       std::string_view how_to_pick = "name");

}  // namespace spgrad::detail::io
