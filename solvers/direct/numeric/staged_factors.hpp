#pragma once

#include "solvers/direct/numeric/multifrontal.hpp"
#include "solvers/direct/symbolic/stages.hpp"

namespace spgrad::detail {

// LU of each stage, for substitution from one stage to the next. Null as in Multifrontal::make.
// The pattern and the values must outlive the factors.
template <class W>
std::unique_ptr<const BlockFactors<W>> factorise_stages(
    std::shared_ptr<const std::vector<Stage>> stages, const CsrView& a, const W* values,
    const Scales& scales, const Recipe& recipe);

}  // namespace spgrad::detail
