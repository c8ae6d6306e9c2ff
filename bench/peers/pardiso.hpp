// MKL's sparse direct solver, in double precision.
#pragma once

#include <cstdint>
#include <memory>

#include "peers.hpp"

namespace spgrad::bench::peers {

// The first two are Hermitian.
enum class Structure { positive_definite, indefinite, general };

struct PardisoSettings {
  Structure structure = Structure::general;
  int threads = 1;
  bool minimum_degree = false;  // in place of nested dissection
  bool two_level = false;       // in place of the classic factorisation
  bool matching = false;        // with scaling
  int refinement = 0;           // the most steps
};

// Values and vectors are double, or its complex if the solver was made so. A phase that fails gives
// false.
class Pardiso {
 public:
  virtual ~Pardiso() = default;

  virtual bool analyse() = 0;
  virtual bool factorize() = 0;
  // `b` and `x` hold `count` vectors, one after another.
  virtual bool solve(const void* b, void* x, std::int32_t count) = 0;
  virtual bool solve_adjoint(const void* b, void* x) = 0;
  // The one setting that may change after the analysis.
  virtual void set_refinement(int steps) = 0;
};

// Copies the matrix into the storage that its structure calls for. Null in a build without MKL.
SPGRAD_PEERS_API std::unique_ptr<Pardiso> make_pardiso(const Pattern& a, const void* values,
                                                       bool complex, PardisoSettings settings);

SPGRAD_PEERS_API bool has_pardiso();

}  // namespace spgrad::bench::peers
