// One direct call to cuSPARSE, with the answer that it should give.
#pragma once

#include <string>

#include "trial.hpp"

namespace spgrad::vendor_checks {

inline constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;

struct Observation {
  bool right;
  std::string text;
};

// Within float32's rounding, relative to the largest element that is expected.
Observation compare(const Values& actual, const Values& expected);

struct Session {
  Session();
  Owned<cudaStream_t> stream;
  Owned<cusparseHandle_t> handle;
};

class Call {
 public:
  Call(const Session& session, const Trial& trial);

  // Gives the operands new numbers, and the output its initial ones.
  void fill(unsigned seed);
  // Asks for the size, and allocates if that succeeds.
  cusparseStatus_t make_workspace();
  void preprocess();
  void queue();

  Values output() const;
  Observation verify() const { return compare(output(), expected()); }

 private:
  template <class Spmm, class Spmv, class Sddmm, class Last>
  cusparseStatus_t invoke(Spmm spmm, Spmv spmv, Sddmm sddmm, Last last) const;
  bool samples() const { return trial_.algorithm.routine == Routine::sddmm; }
  Values expected() const;

  cusparseHandle_t handle_;
  Trial trial_;
  SparseOperand sparse_;
  DenseOperand right_;
  DenseOperand other_;  // `out`, or SDDMM's `left`
  Owned<void*> workspace_;
};

}  // namespace spgrad::vendor_checks
