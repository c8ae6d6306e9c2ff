#pragma once

#include <string>
#include <string_view>

namespace spgrad::fuzz {

// Whether any loader takes a file of this content. Each must refuse it with a FileError, or give a
// valid tensor that agrees with the others' and comes back whole when saved.
bool loads(std::string_view content);

// For Matrix Market text that loads. Inputs are short, so a long comment moves the end of the
// reader's first block into this one.
void check_across_blocks(std::string_view text);

// A .npy file from "header\ndata". Mutations that had to keep a header's length right would seldom
// get past it. Any other input is the file itself.
std::string framed_npy(std::string_view input);

}  // namespace spgrad::fuzz
