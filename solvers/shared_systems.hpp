#pragma once

#include "solvers/system.hpp"

namespace spgrad::detail {

// Time stepping records many solves with one matrix. They share a factorisation for as long as a
// graph holds it: this returns one that was made from the same bits, by the same method and to the
// same tolerance, or else what `make` returns. The pattern keeps only weak references.
std::shared_ptr<const System> shared_system(const Snapshot& matrices, const SolveOptions& options,
                                            FunctionRef<std::shared_ptr<const System>()> make);

}  // namespace spgrad::detail
