// `all_reduce` and `replicated`. As the objective is the sum of the ranks' losses, the gradient of
// each is the sum of the ranks' gradients.
#include "distributed/rank_sums.hpp"

#include <algorithm>
#include <limits>
#include <spgrad/modes.hpp>
#include <spgrad/mpi.hpp>

#include "distributed/lifetime.hpp"
#include "src/tensor/prepared_positions.hpp"

namespace spgrad::mpi {
namespace detail {
namespace {

using spgrad::detail::CollectiveRecorder;

Facts facts_of_term(const Tensor& x) {
  return {dtype_fact(x), data_fact(x), {ErrorKind::shape, "the shape", text(x.shape())}};
}

// Of the real and imaginary parts. Integers are added as unsigned ones, which wrap around.
MPI_Datatype part_type(DType dtype) {
  if (dtype == DType::int32) return MPI_UINT32_T;
  if (dtype == DType::int64) return MPI_UINT64_T;
  return dtype == DType::float64 || dtype == DType::complex128 ? MPI_DOUBLE : MPI_FLOAT;
}

void sum_in_place(MPI_Comm communicator, const Tensor& host) {
  const std::int64_t parts_each = is_complex(host.dtype()) ? 2 : 1;
  const auto part_bytes = static_cast<std::int64_t>(element_size(host.dtype())) / parts_each;
  const std::int64_t parts = host.numel() * parts_each;
  constexpr std::int64_t most = std::numeric_limits<int>::max();
  for (std::int64_t done = 0; done < parts; done += most) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, spgrad::detail::bytes_of(host) + done * part_bytes,
                            static_cast<int>(std::min(most, parts - done)), part_type(host.dtype()),
                            MPI_SUM, communicator));
  }
}

auto summing_rule(const std::shared_ptr<Communicator>& communicator) {
  return [communicator](Backward& pass) { pass.set(0, sum_over_ranks(communicator, pass.grad())); };
}

}  // namespace

Tensor sum_over_ranks(const std::shared_ptr<Communicator>& communicator, const Tensor& x) {
  return collectively("mpi::all_reduce", *communicator, [&] {
    CollectiveRecorder op(communicator, {x});
    const NoGrad unrecorded;
    const bool has_data = x.device() != Device::meta();
    const Tensor sum = widened(has_data ? x.to(Device::cpu()) : x).clone();
    op.accept(communicator->agree(facts_of_term(x), op.votes()));
    if (has_data) sum_in_place(communicator->handle(), sum);
    return op.finish(sum.to(x.dtype()).to(x.device()), summing_rule(communicator));
  });
}

}  // namespace detail

using namespace detail;

Tensor all_reduce(MPI_Comm communicator, const Tensor& x) {
  return sum_over_ranks(communicator_for("mpi::all_reduce", communicator), x);
}

Tensor replicated(MPI_Comm communicator, const Tensor& x) {
  const auto ours = communicator_for("mpi::replicated", communicator);
  return collectively("mpi::replicated", *ours, [&] {
    CollectiveRecorder op(ours, {x});
    op.accept(ours->agree(facts_of_term(x), op.votes()));
    // An inference tensor can't join a graph, in which it is only for another rank's sake.
    return op.finish(op.active() && x.is_inference() ? x.clone() : x.detach(), summing_rule(ours));
  });
}

LocalBackward::LocalBackward() : previous_(spgrad::detail::exchange_local_passes(true)) {}

LocalBackward::~LocalBackward() { spgrad::detail::exchange_local_passes(previous_); }

}  // namespace spgrad::mpi
