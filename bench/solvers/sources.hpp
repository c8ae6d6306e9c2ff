// From the command line's words to matrices.
#pragma once

#include <functional>
#include <spgrad/sparse.hpp>
#include <string>
#include <vector>

namespace spgrad::bench {

// A matrix that is read or generated only when its turn comes.
struct Source {
  std::string name;
  std::function<CsrTensor()> load;          // in float64 or complex128
  std::function<Tensor()> rigid_motions{};  // of a generated elastic body
};

// Each argument is a file, a folder, KIND:SIDE or "suite".
std::vector<Source> list_sources(const std::vector<std::string>& arguments);

}  // namespace spgrad::bench
