#pragma once

#include "src/core/scratch.hpp"
#include "src/core/view.hpp"

namespace spgrad::detail::cpu {

// Row-major matrices of the given dtype in scratch memory, shaped like others.
class Staged {
 public:
  // With `needed` false it holds nothing, and stands for `like` itself.
  Staged(const Matrices& like, DType dtype, bool needed = true);

  // Copies from the matrices that it is shaped like, or to them.
  const Matrices& load() const;
  void store() const;
  const Matrices& matrices() const { return staged_; }

 private:
  Matrices original_;
  Matrices staged_;
  Scratch memory_;
};

}  // namespace spgrad::detail::cpu
