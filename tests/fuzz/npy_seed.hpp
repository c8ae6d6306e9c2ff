#pragma once

#include <string>
#include <vector>

#include "io/binary_files.hpp"

namespace spgrad::fuzz {

// An array as framed_npy takes one.
template <class T>
std::string npy_seed(const std::string& descr, const std::string& shape,
                     const std::vector<T>& elements, const std::string& fortran_order = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran_order + ", 'shape': (" + shape +
         "), }\n" + io_test::bytes(elements);
}

}  // namespace spgrad::fuzz
