#pragma once

#include <string>
#include <string_view>

#include "io/binary_files.hpp"

namespace spgrad::fuzz {

// Whether any loader takes a file of this content. Each must refuse it with a FileError, or give a
// valid tensor that agrees with the others' and comes back whole when saved.
bool loads(std::string_view content);

// The same for load_state, whose names must be those that tensor_names lists.
bool loads_state(std::string_view content);

// Writes a file in the folder where `loads` puts its own.
void put_beside_input(const std::string& name, std::string_view content);

// For Matrix Market text that loads. Inputs are short, so a long comment moves the end of the
// reader's first block into this one.
void check_across_blocks(std::string_view text);

// A .npy file from "header\ndata". Mutations that had to keep a header's length right would seldom
// get past it. Any other input is the file itself.
std::string framed_npy(std::string_view input);

// The members of an archive from "~~name\ndata~~name\ndata...", since no mutation of an archive
// would keep its checksums right. Any other input has none.
io_test::Members members_of(std::string_view input);

}  // namespace spgrad::fuzz
