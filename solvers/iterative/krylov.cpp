// The short recurrences. A lane that has ended takes steps of 0 until the cycle drops it.
#include "solvers/iterative/krylov.hpp"

#include <spgrad/factories.hpp>

#include "src/tensor/raw.hpp"

namespace spgrad::detail {
namespace {

template <class Factor>
Factor unless_broken_down(Lane& lane, Factor factor) {
  if (!is_usable(factor)) lane.end(Ending::broke_down);
  return lane.ending ? Factor{} : factor;
}

VectorOps::Coefficients negated(VectorOps::Coefficients factors) {
  for (auto& factor : factors) factor = -factor;
  return factors;
}

constexpr std::int64_t iterations_between_audits = 50;

// What MINRES keeps of one column's tridiagonal matrix and of its QR factorisation.
struct LanczosColumn {
  double length = 0, last_length = 1;  // of its two basis vectors, in M⁻¹'s norm
  double cosine = 1, sine = 0, last_cosine = 1, last_sine = 0;
  double remainder = 0;  // of the rotated right-hand side
};

}  // namespace

Krylov::Krylov(std::unique_ptr<KrylovOperator> a, ApproximateInverse inverse, const Shape& widest,
               Options options)
    : a_(std::move(a)),
      inverse_(std::move(inverse)),
      spare_(raw::allocate(widest, options)),
      scalars_(raw::allocate({2, widest[1]}, options)),
      vectors_(backend_of(spare_).vector_ops(view_of(spare_), view_of(scalars_))) {}

const Tensor& Krylov::precondition(const Tensor& spare, const Tensor& r) const {
  if (inverse_.diagonal) {
    vectors_->hadamard(view_of(spare), view_of(*inverse_.diagonal), view_of(r));
  } else if (inverse_.apply) {
    inverse_.apply(spare, r);
  } else {
    return r;
  }
  return spare;
}

void Krylov::add(const Tensor& y, const Coefficients& factors, const Tensor& x) const {
  vectors_->axpby(view_of(y), VectorOps::all(1), view_of(y), factors, view_of(x));
}

void Krylov::refit(Tensor& spare, const Cycle& cycle) {
  if (spare.shape()[1] != cycle.width()) spare = cycle.new_block();
}

void Krylov::cg(Cycle& cycle, Tensor r) {
  VectorOps& v = *vectors_;
  Tensor p = cycle.new_block();
  Tensor q = cycle.new_block();
  // A diagonal is applied inside the passes that are made anyway.
  const View* d = inverse_.diagonal ? &view_of(*inverse_.diagonal) : nullptr;

  v.copy(view_of(p), view_of(precondition(q, r)));
  Reals rho = v.real_dot(view_of(r), view_of(p));
  Reals alpha{};
  Reals beta{};
  while (true) {
    const Reals curvature = a_->apply_and_dot(view_of(q), view_of(p), v);
    for (std::int64_t j = 0; j < cycle.width(); ++j) {
      if (rho[j] <= 0) cycle[j].end(Ending::indefinite_preconditioner);
      if (curvature[j] <= 0) cycle[j].end(Ending::indefinite);
      alpha[j] = unless_broken_down(cycle[j], rho[j] / curvature[j]);
    }
    auto [squares, next] = v.update_residual(view_of(r), alpha, view_of(q), d);
    cycle.note_squares(squares);
    cycle.close_iteration();
    if (cycle.is_unsettled()) {
      add(cycle.x(), VectorOps::times(1, alpha), p);  // else that waits for the next pass over p
      alpha = {};
      if (!cycle.settle(std::array{&r, &p}, rho, next)) return;
      refit(q, cycle);
    }

    const View& z = view_of(inverse_.apply ? precondition(q, r) : r);
    if (inverse_.apply) next = v.real_dot(view_of(r), z);
    for (std::int64_t j = 0; j < cycle.width(); ++j) beta[j] = next[j] / rho[j];
    v.update_direction(view_of(cycle.x()), view_of(p), alpha, beta, d, z);
    rho = next;
  }
}

void Krylov::audit(Cycle& cycle, const Tensor& first_r, const Tensor& r,
                   const Tensor& spare) const {
  a_->apply(view_of(spare), view_of(cycle.x()));
  add(spare, VectorOps::all(1), r);
  add(spare, VectorOps::all(-1), first_r);
  const Reals gaps = vectors_->real_dot(view_of(spare), view_of(spare));
  for (std::int64_t j = 0; j < cycle.width(); ++j) {
    if (std::sqrt(gaps[j]) > cycle[j].residual) cycle[j].end(Ending::drifted);
  }
}

// Paige and Saunders's method. It minimises the residual in M⁻¹'s norm, so the residual itself has
// a recurrence too. The basis vectors are left unscaled, which saves a pass over each.
void Krylov::minres(Cycle& cycle, Tensor r) {
  VectorOps& v = *vectors_;
  const auto zeros = [&] { return raw::filled(r.shape(), options_of(r)); };
  const auto combine = [&](const Tensor& y, const Reals& of_y, const Reals& of_x, const Tensor& x) {
    v.axpby(view_of(y), VectorOps::times(1, of_y), view_of(y), VectorOps::times(1, of_x),
            view_of(x));
  };
  Tensor basis = raw::copy(r, r.dtype());
  Tensor first_r = raw::copy(r, r.dtype());
  Tensor last_basis = zeros();
  Tensor direction = zeros();
  Tensor last_direction = zeros();
  Tensor q = cycle.new_block();
  Tensor spare = cycle.new_block();
  Tensor z = precondition(cycle.new_block(), basis);
  const bool is_preconditioned = inverse_.diagonal || inverse_.apply;

  std::array<LanczosColumn, max_krylov_width> columns{};
  Reals squares = v.real_dot(view_of(basis), view_of(z));
  for (std::int64_t j = 0; j < cycle.width(); ++j) {
    if (squares[j] <= 0) cycle[j].end(Ending::indefinite_preconditioner);
    columns[j].length = columns[j].remainder = std::sqrt(squares[j]);
  }
  while (true) {
    // The next basis vector takes the place of the last.
    Reals diagonal = a_->apply_and_dot(view_of(q), view_of(z), v);
    Reals of_q{}, of_basis{}, of_last{};
    for (std::int64_t j = 0; j < cycle.width(); ++j) {
      const LanczosColumn& c = columns[j];
      diagonal[j] /= c.length * c.length;
      of_q[j] = 1 / c.length;
      of_basis[j] = -diagonal[j] / c.length;
      of_last[j] = -c.length / c.last_length;
    }
    combine(last_basis, of_last, of_q, q);
    add(last_basis, VectorOps::times(1, of_basis), basis);
    std::swap(basis, last_basis);
    const Tensor next_z = precondition(spare, basis);
    squares = v.real_dot(view_of(basis), view_of(next_z));

    Reals of_z{}, of_direction{}, step{}, of_r{};
    for (std::int64_t j = 0; j < cycle.width(); ++j) {
      const LanczosColumn c = columns[j];
      const double length = std::sqrt(std::max(squares[j], 0.0));
      const double rotated = c.cosine * diagonal[j] - c.last_cosine * c.sine * c.length;
      const double scale = unless_broken_down(cycle[j], 1 / std::hypot(rotated, length));
      const double cosine = rotated * scale;
      const double sine = length * scale;
      of_z[j] = scale / c.length;
      of_direction[j] = -scale * (c.sine * diagonal[j] + c.last_cosine * c.cosine * c.length);
      of_last[j] = -scale * c.last_sine * c.length;
      step[j] = cosine * c.remainder;
      of_r[j] = cycle[j].ending ? 1 : sine * sine;
      of_basis[j] = -step[j] * scale;
      columns[j] = {length, c.length, cosine, sine, c.cosine, c.sine, -sine * c.remainder};
    }
    combine(last_direction, of_last, of_z, z);
    add(last_direction, VectorOps::times(1, of_direction), direction);
    std::swap(direction, last_direction);
    add(cycle.x(), VectorOps::times(1, step), direction);
    combine(r, of_r, of_basis, basis);

    cycle.note_squares(v.real_dot(view_of(r), view_of(r)));
    for (std::int64_t j = 0; j < cycle.width(); ++j) {
      if (squares[j] <= 0) cycle[j].end(Ending::indefinite_preconditioner);
    }
    if ((cycle[0].iterations + 1) % iterations_between_audits == 0) audit(cycle, first_r, r, q);
    cycle.close_iteration();
    if (is_preconditioned) spare = z;
    z = next_z;
    const std::array blocks{&r, &first_r, &basis, &last_basis, &direction, &last_direction, &z};
    if (!cycle.settle(blocks, columns)) return;
    refit(q, cycle);
    refit(spare, cycle);
  }
}

void Krylov::bicgstab(Cycle& cycle, Tensor r, std::uint64_t seed) {
  VectorOps& v = *vectors_;
  Tensor shadow = seed == 0 ? raw::copy(r, r.dtype()) : randn(r.shape(), seed, options_of(r));
  Tensor p = raw::copy(r, r.dtype());
  Tensor ap = cycle.new_block();
  Tensor as = cycle.new_block();
  Tensor spare = cycle.new_block();
  Coefficients rho = v.dot(view_of(shadow), view_of(r));
  Coefficients alpha;
  Coefficients omega;
  Coefficients beta;
  // Moves x along `step`, whose product with A is `change`.
  const auto move = [&](const Coefficients& lengths, const Tensor& step, const Tensor& change) {
    add(cycle.x(), lengths, step);
    add(r, negated(lengths), change);
    cycle.note_squares(v.real_dot(view_of(r), view_of(r)));
  };
  const auto settle = [&] {
    if (!cycle.settle(std::array{&r, &shadow, &p, &ap}, rho, alpha, omega, beta)) return false;
    refit(as, cycle);
    refit(spare, cycle);
    return true;
  };

  while (true) {
    const Tensor first = precondition(spare, p);
    a_->apply(view_of(ap), view_of(first));
    const Coefficients overlap = v.dot(view_of(shadow), view_of(ap));
    for (std::int64_t j = 0; j < cycle.width(); ++j)
      alpha[j] = unless_broken_down(cycle[j], rho[j] / overlap[j]);
    move(alpha, first, ap);

    if (!cycle.has_all_ended()) {
      const Tensor second = precondition(spare, r);
      a_->apply(view_of(as), view_of(second));
      const Reals squares = v.real_dot(view_of(as), view_of(as));
      omega = v.dot(view_of(as), view_of(r));
      for (std::int64_t j = 0; j < cycle.width(); ++j) {
        omega[j] /= squares[j];
        // The best step is 0 for a skew matrix, and would end the recurrence. Any other keeps it
        // going.
        const double plain = cycle[j].residual / std::sqrt(squares[j]);
        if (std::abs(omega[j]) < 1e-4 * plain) omega[j] = plain;
        omega[j] = unless_broken_down(cycle[j], omega[j]);
      }
      move(omega, second, as);
      const Coefficients next = v.dot(view_of(shadow), view_of(r));
      for (std::int64_t j = 0; j < cycle.width(); ++j)
        beta[j] = unless_broken_down(cycle[j], next[j] / rho[j] * (alpha[j] / omega[j]));
      rho = next;
    }
    for (std::int64_t j = 0; j < cycle.width(); ++j) {
      // Exact arithmetic ends within n iterations. Past that, a residual that is up counts as lost.
      const std::int64_t limit = cycle[j].goal.max_iterations;
      if (cycle[j].iterations + 1 == limit && limit > r.shape()[0] && cycle[j].residual > 1)
        cycle[j].end(Ending::diverged);
    }
    cycle.close_iteration();
    if (!settle()) return;
    add(p, negated(omega), ap);
    v.axpby(view_of(p), beta, view_of(p), VectorOps::all(1), view_of(r));
  }
}

}  // namespace spgrad::detail
