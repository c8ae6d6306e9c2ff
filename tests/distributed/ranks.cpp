#include "distributed/ranks.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cstdlib>

namespace spgrad::test {
namespace {

struct RunningMpi {
  RunningMpi() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    set_num_threads(1);
  }
  RunningMpi(const RunningMpi&) = delete;
  RunningMpi& operator=(const RunningMpi&) = delete;
  ~RunningMpi() { MPI_Finalize(); }
};
BOOST_TEST_GLOBAL_FIXTURE(RunningMpi);

}  // namespace

int my_rank(MPI_Comm communicator) {
  int rank = 0;
  MPI_Comm_rank(communicator, &rank);
  return rank;
}

int rank_count(MPI_Comm communicator) {
  int size = 0;
  MPI_Comm_size(communicator, &size);
  return size;
}

mpi::Range random_share(Random& random, std::int64_t count, MPI_Comm communicator) {
  std::vector<std::int64_t> cuts{0, count};
  for (int rank = 1; rank < rank_count(communicator); ++rank) {
    cuts.push_back(random.one_in(4) ? random.pick(cuts) : random.below(count + 1));
  }
  std::ranges::sort(cuts);
  return {cuts[my_rank(communicator)], cuts[my_rank(communicator) + 1]};
}

CsrTensor random_csr(Random& random, const Shape& size, const Shape& batch, DType dtype,
                     std::int64_t one_in, std::int64_t band) {
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> columns;
  for (std::int64_t row = 0; row < size[0]; ++row) {
    const std::int64_t end = std::min(size[1], row + band + 1);
    for (std::int64_t column = std::max<std::int64_t>(row - band, 0); column < end; ++column) {
      if (random.one_in(one_in)) columns.push_back(column);
    }
    offsets.push_back(std::ssize(columns));
  }
  return csr(offsets, columns, random.tensor(joined(batch, {std::ssize(columns)}), {dtype}), size);
}

Tensor rows_of(const Tensor& whole, mpi::Range rows) {
  return whole.detach().slice(whole.shape().size() == 1 ? 0 : -2, rows.begin, rows.end).clone();
}

CsrTensor rows_of(const CsrTensor& whole, mpi::Range rows) {
  return whole.detach().slice(-2, rows.begin, rows.end).clone();
}

Tensor entries_of(const Tensor& all, const CsrTensor& whole, mpi::Range rows) {
  const auto offsets = whole.row_offsets();
  return all.detach().slice(-1, offsets[rows.begin], offsets[rows.end]).clone();
}

Tensor weighted_sum(const Tensor& y, const Tensor& weights) { return real(sum(conj(weights) * y)); }

SmallSystem::SmallSystem(MPI_Comm communicator)
    : whole(random_csr(random, {12, 12}, {}, DType::float64, 2)),
      whole_x(random.tensor({12, 2}, {DType::float64})),
      mine(mpi::even_share(communicator, 12)),
      a(communicator, rows_of(whole, mine)),
      x(rows_of(whole_x, mine)) {}

}  // namespace spgrad::test
