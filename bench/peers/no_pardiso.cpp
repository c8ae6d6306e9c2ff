// Takes the place of pardiso.cpp in a build without MKL.
#include "pardiso.hpp"

namespace spgrad::bench::peers {

std::unique_ptr<Pardiso> make_pardiso(const Pattern& /*a*/, const void* /*values*/,
                                      bool /*complex*/, PardisoSettings /*settings*/) {
  return nullptr;
}

bool has_pardiso() { return false; }

}  // namespace spgrad::bench::peers
