#pragma once

#include "src/backend/backend.hpp"

namespace spgrad::detail {

// Each kernel as the plainest serial loop: the definition that the fast back ends are tested
// against. It is linked into tests only.
const Backend& reference_backend();

}  // namespace spgrad::detail
