// Each op starts its messages, does its near part while they travel, and then adds the far part.
#include "distributed/distributed_products.hpp"

#include <spgrad/factories.hpp>
#include <spgrad/modes.hpp>

#include "distributed/rank_sums.hpp"

namespace spgrad::mpi {
namespace detail {
namespace {

using spgrad::detail::CollectiveRecorder;
using spgrad::detail::needed_anywhere;

constexpr const char* product_name = "mpi::matmul";

Shape broadcast_batches(const Shape& of_values, const Shape& of_x) {
  Shape batch = of_values.size() > of_x.size() ? of_values : of_x;
  const Shape& shorter = of_values.size() > of_x.size() ? of_x : of_values;
  std::int64_t* extent = batch.end() - shorter.size();
  for (const std::int64_t other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) {
      refuse<ShapeError>("the batches {} and {} don't broadcast; make each extent equal, or 1",
                         text(of_values), text(of_x));
    }
    ++extent;
  }
  return batch;
}

}  // namespace

Shape check_operand(const Tensor& values, const Tensor& x, std::int64_t rows) {
  if (x.device() != values.device()) {
    refuse<DeviceError>("the matrix is on {} and the operand on {}; move one with to(device)",
                        text(values.device()), text(x.device()));
  }
  if (x.dtype() != values.dtype()) {
    refuse<DTypeError>("the matrix is {} and the operand {}; convert one with to(dtype)",
                       text(values.dtype()), text(x.dtype()));
  }
  const Shape& shape = x.shape();
  if (shape.size() < 2) {
    refuse<ShapeError>("the operand is a scalar; give [{0}] or [batch..., {0}, k]", rows);
  }
  if (shape[shape.size() - 2] != rows) {
    refuse<ShapeError>("the operand has {} rows; give only the {} that this rank holds",
                       shape[shape.size() - 2], rows);
  }
  return broadcast_batches(batch_of(values.shape(), 1), batch_of(shape, 2));
}

Facts facts_of_operands(const Partition& a, const Tensor& values, const Tensor& x) {
  Facts facts = facts_of_values(values);
  facts.push_back(a.identity());
  facts.push_back({ErrorKind::shape, "the operand's batch", text(batch_of(x.shape(), 2))});
  facts.push_back({ErrorKind::shape, "the operand's width", std::to_string(x.shape().back())});
  return facts;
}

Tensor product(const SharedPartition& a, const Tensor& values, const Tensor& x) {
  return collectively(product_name, *a->communicator, [&] {
    check_operand(values, x, a->columns.size());
    CollectiveRecorder op(a->communicator, {values, x});
    const NoGrad unrecorded;
    Halo& halo = *a->halo;
    Exchange exchange(Exchange::Direction::to_ghosts, a->exports.gather(x, -2),
                      std::ssize(a->split.ghosts()));
    op.accept(a->communicator->agree(facts_of_operands(*a, values, x), op.votes()));

    exchange.start(halo);
    const Tensor wide_values = widened(values);
    const Tensor y = a->split.near_product(wide_values, widened(x));
    const Tensor ghost_rows = exchange.finish();
    a->split.add_far_product(y, wide_values, widened(ghost_rows));

    if (op.needs(0)) op.save_input(1);
    if (op.needs(1)) op.save_input(0);
    const auto kept_ghosts = op.needs(0) ? std::optional(ghost_rows) : std::nullopt;
    return op.finish(y.to(x.dtype()), [a, kept_ghosts, of_values = values.shape(),
                                       of_x = x.shape()](Backward& pass) {
      if (needed_anywhere(pass, 0)) {
        pass.set(0, sampled_product(a, pass.grad(), pass.input(1), of_values, kept_ghosts));
      }
      if (needed_anywhere(pass, 1)) {
        pass.set(1, adjoint_product(a, pass.input(0), pass.grad(), of_x));
      }
    });
  });
}

Tensor adjoint_product(const SharedPartition& a, const Tensor& values, const Tensor& g,
                       const Shape& shape) {
  return collectively(product_name, *a->communicator, [&] {
    CollectiveRecorder op(a->communicator, {values, g});
    const NoGrad unrecorded;
    Halo& halo = *a->halo;
    const Tensor wide_values = widened(values);
    const Tensor wide_g = widened(g);
    Exchange exchange(Exchange::Direction::to_owners,
                      a->split.far_adjoint(wide_values, wide_g, shape), a->exports.size());
    op.accept(a->communicator->agree("the adjoint product", op.votes()));

    exchange.start(halo);
    const Tensor sums = a->split.near_adjoint(wide_values, wide_g, shape);
    a->exports.add(sums, -2, exchange.finish());

    if (op.needs(0)) op.save_input(1);
    if (op.needs(1)) op.save_input(0);
    return op.finish(sums.to(g.dtype()), [a, of_values = values.shape()](Backward& pass) {
      if (needed_anywhere(pass, 0)) {
        pass.set(0, sampled_product(a, pass.input(1), pass.grad(), of_values));
      }
      if (needed_anywhere(pass, 1)) pass.set(1, product(a, pass.input(0), pass.grad()));
    });
  });
}

Tensor sampled_product(const SharedPartition& a, const Tensor& g, const Tensor& x,
                       const Shape& shape, const std::optional<Tensor>& ghost_rows) {
  return collectively(product_name, *a->communicator, [&] {
    CollectiveRecorder op(a->communicator, {g, x});
    const NoGrad unrecorded;
    Halo& halo = *a->halo;
    std::optional<Exchange> exchange;
    if (!ghost_rows) {
      exchange.emplace(Exchange::Direction::to_ghosts, a->exports.gather(x, -2),
                       std::ssize(a->split.ghosts()));
    }
    op.accept(a->communicator->agree("the sampled product", op.votes()));

    if (exchange) exchange->start(halo);
    const Tensor wide_g = widened(g);
    const Tensor samples = empty(shape, {wide_g.dtype(), g.device()});
    a->split.write_near_samples(samples, wide_g, widened(x));
    a->split.write_far_samples(samples, wide_g,
                               widened(exchange ? exchange->finish() : ghost_rows.value()));

    if (op.needs(0)) op.save_input(1);
    if (op.needs(1)) op.save_input(0);
    return op.finish(samples.to(g.dtype()), [a, of_x = x.shape()](Backward& pass) {
      if (needed_anywhere(pass, 0)) pass.set(0, product(a, pass.grad(), pass.input(1)));
      if (needed_anywhere(pass, 1)) {
        pass.set(1, adjoint_product(a, pass.grad(), pass.input(0), of_x));
      }
    });
  });
}

}  // namespace detail

using namespace detail;

Tensor matmul(const Matrix& a, const Tensor& my_x) {
  const SharedPartition& partition = Partition::of(a);
  return collectively(product_name, *partition->communicator, [&] {
    const Tensor values = Partition::values_of(a);
    if (my_x.shape().size() != 1) return product(partition, values, my_x);
    return product(partition, values, my_x.unsqueeze(-1)).squeeze(-1);
  });
}

}  // namespace spgrad::mpi
