// Optimizer::replace, the one part of an optimiser that knows of patterns.
#include <algorithm>
#include <utility>

#include "autograd/optim/optimizer_impl.hpp"
#include "sparse/ops/parts.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad {

using namespace detail;

namespace {

// A pattern's entries by row and column. Duplicates keep their order.
class EntriesInOrder {
 public:
  explicit EntriesInOrder(const Pattern& pattern)
      : rows_(pattern.row_indices()), columns_(pattern.col_indices()) {
    if (pattern.is_canonical()) return;
    order_ = sort_entries(pattern.rows(), pattern.cols(), rows_, columns_).order;
  }

  std::int64_t entry(std::int64_t rank) const { return order_ ? (*order_)[rank] : rank; }
  std::pair<std::int32_t, std::int32_t> position(std::int64_t rank) const {
    return {rows_[entry(rank)], columns_[entry(rank)]};
  }

 private:
  std::span<const std::int32_t> rows_, columns_;
  std::shared_ptr<const IndexMap> order_;
};

// Entry (*to)[j] of the next pattern has the position of entry (*from)[j] of the last.
struct Survivors {
  std::shared_ptr<const IndexMap> from, to;
};

// A position's duplicates are paired in order. Any further ones in `next` share the final one.
Survivors survivors_of(const Pattern& last, const Pattern& next) {
  const EntriesInOrder before(last);
  const EntriesInOrder after(next);
  HostVector<std::int64_t> from, to;
  std::int64_t i = 0;
  for (std::int64_t j = 0; j < next.nnz(); ++j) {
    const auto position = after.position(j);
    while (i < last.nnz() && before.position(i) < position) ++i;
    if (i == last.nnz() || before.position(i) != position) continue;
    from.push_back(before.entry(i));
    to.push_back(after.entry(j));
    if (i + 1 < last.nnz() && before.position(i + 1) == position) ++i;
  }
  return {IndexMap::from(from, last.nnz(), false), IndexMap::from(to, next.nnz(), true)};
}

// Its index, or the number of parameters if it isn't one.
std::size_t find_parameter(const std::vector<Tensor>& parameters, const Tensor& values) {
  const auto is_it = [&](const Tensor& one) { return &impl_of(one) == &impl_of(values); };
  return std::ranges::find_if(parameters, is_it) - parameters.begin();
}

}  // namespace

void Optimizer::replace_parts(const SparseParts& last, const SparseParts& next) {
  const OpScope scope("replace");
  const ForcedMode mode(Mode::no_grad);
  std::vector<Tensor>& parameters = impl_->parameters;
  const std::size_t index = find_parameter(parameters, last.values);
  if (index == parameters.size()) {
    fail<Error>(
        "the first matrix's values aren't a parameter of this optimiser; pass the matrix that it "
        "trains now, and then the new one");
  }
  if (next.shape != last.shape) {
    fail<ShapeError>("a matrix {} can't take the place of one {}; keep the shape and the batch",
                     next.shape, last.shape);
  }
  check_alike(last.values, next.values);
  check_parameter(next.values, index);
  if (const std::size_t other = find_parameter(parameters, next.values);
      other != index && other != parameters.size()) {
    fail<AutogradError>("the new values are already parameter {}; clone them first", other);
  }

  const auto [from, to] = survivors_of(*last.pattern, *next.pattern);
  const std::size_t dim = entry_dim(last.values);
  History history = impl_->histories[index];
  for (std::optional<Tensor>& kept : history.tensors) {
    if (kept) kept = raw::scatter_add(raw::gather(*kept, dim, *from), dim, *to);
  }
  parameters[index] = next.values;
  impl_->histories[index] = std::move(history);
}

}  // namespace spgrad
