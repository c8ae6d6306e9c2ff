#pragma once

namespace spgrad::detail {

// The base of a class that is used through pointers to it, where a copy would slice.
struct Interface {
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

}  // namespace spgrad::detail
