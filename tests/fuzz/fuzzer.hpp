// What each fuzzer defines, and the means by which it reports a fault.
#pragma once

#include <spgrad/spgrad.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spgrad::fuzz {

// Inputs to start from. Each must be accepted, so that none rots into a test of the first check.
std::vector<std::string> seeds();

// Whether the library accepts the input. Either way, it must keep its promises.
bool accepts(std::string_view input);

// Aborts unless the promise is kept, upon which libFuzzer saves the input.
void require(bool kept, std::string_view promise);

// Errors read "op: what is wrong; what to do".
void require_wording(const Error& error, std::string_view op);

}  // namespace spgrad::fuzz
