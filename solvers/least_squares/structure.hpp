// What least squares derives from the pattern of a tall matrix B. It is kept with the pattern; see
// Note [Plans].
#pragma once

#include "solvers/direct/symbolic/analysis.hpp"
#include "sparse/pattern/pattern.hpp"

namespace spgrad::detail::least_squares {

// Note [Stretching]. One dense row would make BᴴB dense. So the row is cut into pieces, which are
// tied together by new columns called links (Grcar, 1990; Adlers and Björck, 2000). Each piece
// stands for the equation "the sum of my terms is my link", and the links are the terms of further
// pieces, up to a root that has no link. If the inverse squares of the pieces' weights add up to 1,
// eliminating the links gives BᴴB again. Unlike an update by Woodbury's formula, that is stable
// when the other rows alone have a null space.
struct Stretched {
  // An entry of a piece: a weight times an entry of B, or the weight alone for a link.
  struct Term {
    std::int64_t entry;  // −1 for a link
    double weight;
  };

  // B's rows that are neither dense nor empty; then the pieces; then a diagonal for B's columns.
  Pattern::Ptr pattern;
  HostVector<Term> terms;
  Pattern::Ptr gram;  // of SᴴS, for that matrix S
  std::shared_ptr<const Analysis> analysis;
};

class TallStructure final : public Plan {
 public:
  // The pattern is canonical, and has rows and columns.
  static const TallStructure& of(const Pattern& pattern);
  explicit TallStructure(const Pattern& pattern);

  bool is_dense(std::int64_t row_length) const { return row_length > longest_sparse_row_; }
  // A guess at the cycles that Cholesky of BᴴB takes, for far less than an analysis costs.
  double guessed_cycles() const;
  // A MemoryError if the factor, at `element_bytes` an entry, is above the allocation limit.
  const Stretched& stretched(std::size_t element_bytes) const;
  // B's pattern with a diagonal under it.
  const Pattern& damped() const;

 private:
  const Pattern& pattern_;
  std::int64_t longest_sparse_row_;
  Lazy<double> guessed_cycles_;
  Lazy<Stretched> stretched_;
  Lazy<Pattern> damped_;
};

}  // namespace spgrad::detail::least_squares
