#include "distributed/solve/checked_solve.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace spgrad::mpi::detail {
namespace {

using Ending = Cycle::Ending;

constexpr double epsilon = epsilon_of(DType::float64);
// What rounding in the iterate may excuse.
constexpr double largest_noise = 1e-6;
// If rounding could leave this much, x has run away.
constexpr double run_away_residual = 1e-3;
// An element of a residual is noise if it is below this many roundings of its terms.
constexpr double noise_roundings = 4;
// Rows within this factor of each other count as alike.
constexpr double like_rows = 4;
// Sums of squares are safe while the exponents of A and b are within this, as a float's are.
constexpr int harmless_exponent = 200;

constexpr double direct_error = 1e-6;
constexpr int most_refinements = 10;
// For a random vector that has little of the direction that the inverse stretches most.
constexpr double probe_safety = 1e3;
// Rounding leaves a singular matrix with a scaled inverse well above this.
constexpr double suspect_inverse = 1e9;

// Norms over all ranks. A row's terms are |b| and its size times |x|, which stands in for |A| |x|.
struct Progress {
  double residual, terms, solution;
  // With each row divided by its size. The signal is the residual without its noise.
  double scaled_residual, scaled_signal, scaled_b;
};

void round_to_single(Vec x) {
  for (PetscScalar& element : Elements(x)) {
    for (PetscReal& part : std::span(reinterpret_cast<PetscReal*>(&element),
                                     sizeof(PetscScalar) / sizeof(PetscReal))) {
      part = static_cast<float>(part);
    }
  }
}

// The equations A x = b or Aᴴ x = b, in a set-up's vectors.
class Equations {
 public:
  Equations(SetUp& set_up, const Job& job, bool adjoint)
      : s_(set_up), job_(job), adjoint_(adjoint), sizes_(set_up.row_sizes(adjoint)) {}

  bool has_unlike_rows() const { return sizes_.most > like_rows * sizes_.least; }

  // Leaves the residual in its vector.
  void find_residual(Vec x) const {
    s_.matrix().apply(s_.residual, x, adjoint_);
    check_petsc(VecAYPX(s_.residual, -1, s_.b));
    s_.null_space().remove_from(s_.residual);
  }

  Progress measure(Vec x) const {
    find_residual(x);
    return measure_residual(x);
  }

  Progress measure_residual(Vec at) const {
    std::array<double, 6> sums{};
    const ConstElements x(at), b(s_.b), residual(s_.residual), sizes(sizes_.each);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double size = magnitude(sizes[i]);
      const double weight = std::isnormal(size) ? 1 / size : 0;
      const double r = magnitude(residual[i]);
      const double terms = size * magnitude(x[i]) + magnitude(b[i]);
      const double signal = is_noise(r, terms) ? 0 : r;
      const std::array parts{r,          terms,           magnitude(x[i]),
                             r * weight, signal * weight, magnitude(b[i]) * weight};
      for (std::size_t j = 0; j < parts.size(); ++j) sums[j] += parts[j] * parts[j];
    }
    sums = over_ranks(MPI_SUM, at, sums);
    for (double& sum : sums) sum = std::isnan(sum) ? HUGE_VAL : std::sqrt(sum);
    return {sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]};
  }

  // The largest residual norm of x with its last bits changed.
  double residual_after_rounding() const {
    double largest = 0;
    for (const double factor : {0.6, 0.7, 0.9}) {
      check_petsc(VecAXPBY(s_.step, factor, 0, s_.x));
      s_.matrix().apply(s_.residual, s_.step, adjoint_);
      check_petsc(VecAYPX(s_.residual, -1 / factor, s_.b));
      s_.null_space().remove_from(s_.residual);
      largest = std::max(largest, norm_of(s_.residual));
    }
    return largest;
  }

  // The noise of heavy rows would swamp the light ones in the next cycle. See Note [Heavy rows].
  void drop_noise() const {
    {
      const ConstElements x(s_.x), b(s_.b), sizes(sizes_.each);
      const Elements residual(s_.residual);
      for (std::size_t i = 0; i < x.size(); ++i) {
        const double terms = magnitude(sizes[i]) * magnitude(x[i]) + magnitude(b[i]);
        if (is_noise(magnitude(residual[i]), terms)) residual[i] = 0;
      }
    }
    s_.null_space().remove_from(s_.residual);
  }

  // Adds what the factors make of the residual, and returns its norm.
  double correct() const {
    Cycle cycle{job_.users};
    s_.run(job_.recipe, adjoint_, cycle);
    check_petsc(VecAXPY(s_.x, 1, s_.step));
    return norm_of(s_.step);
  }

 private:
  static bool is_noise(double r, double terms) { return r <= noise_roundings * epsilon * terms; }

  SetUp& s_;
  const Job& job_;
  bool adjoint_;
  const RowSizes& sizes_;
};

// Solves for a random right-hand side, whatever b is. If a step of refinement then changes much of
// that solution, rounding has decided it.
void probe_inverse(SetUp& s, const Job& job) {
  Vector b;
  make_vector(b, s.matrix());
  fill_randomly(b);
  check_petsc(VecPointwiseMult(b, b, s.row_sizes(false).each));
  s.null_space().remove_from(b);
  check_petsc(VecSwap(b, s.b));
  check_petsc(VecCopy(s.b, s.residual));
  check_petsc(VecSet(s.x, 0));
  const Equations equations(s, job, false);
  const double size = equations.correct();
  // SuperLU_DIST may have replaced the pivots that would show it.
  if (!(size < suspect_inverse) || job.recipe.uses("superlu_dist")) {
    equations.find_residual(s.x);
    if (!(equations.correct() < 1e-3 * size)) {
      refuse<SolveError>(
          "the matrix is singular to double precision, so rounding alone could decide the answer; "
          "{}",
          s.remedy_for_singularity());
    }
  }
  check_petsc(VecSwap(b, s.b));
  check_petsc(VecSet(s.x, 0));
  s.inverse_norm = size;
}

class Course {
 public:
  // `b_norm` isn't zero.
  Course(SetUp& set_up, Job& job, double b_norm, bool has_guess)
      : s_(set_up),
        job_(job),
        recipe_(job.recipe),
        equations_(set_up, job, job.adjoint),
        b_norm_(b_norm) {
    if (has_guess) {
      equations_.find_residual(s_.x);
    } else {
      check_petsc(VecCopy(s_.b, s_.residual));
    }
    now_ = equations_.measure_residual(s_.x);
  }

  SolveStats solve() {
    if (recipe_.is_direct()) {
      refine();
    } else {
      iterate();
    }
    return {iterations_, relative()};
  }

 private:
  double relative() const { return now_.residual / b_norm_; }

  // Rounds x as the caller will get it.
  void round() {
    if (!is_single(recipe_.dtype)) return;
    round_to_single(s_.x);
    now_ = equations_.measure(s_.x);
  }

  void refine() {
    double last_step = HUGE_VAL;
    for (;; ++iterations_) {
      const double step = equations_.correct();
      now_ = equations_.measure(s_.x);
      if (recipe_.tolerance ? relative() <= *recipe_.tolerance : is_accurate(step)) break;
      if (iterations_ < most_refinements && step < std::exchange(last_step, step) / 2) continue;
      refuse_direct_answer();
    }
    round();
    if (recipe_.tolerance && !(relative() <= *recipe_.tolerance)) refuse_direct_answer();
  }

  // A small step isn't enough: factors that have dropped a null pivot make one of any residual.
  bool is_accurate(double step) const {
    return std::min(step, error_bound()) <= direct_error * now_.solution && relative() < HUGE_VAL &&
           now_.residual <= direct_error * now_.terms &&
           now_.scaled_residual <= direct_error * (now_.solution + now_.scaled_b);
  }

  double error_bound() const {
    if (!s_.inverse_norm) return HUGE_VAL;
    // The estimate is for scaled rows, which are the columns of Aᴴ.
    const double scaled = job_.adjoint && !s_.is_hermitian()
                              ? (now_.residual + epsilon * now_.terms) / s_.row_sizes(false).least
                              : now_.scaled_residual + epsilon * now_.solution;
    return probe_safety * *s_.inverse_norm * scaled;
  }

  [[noreturn]] void refuse_direct_answer() const {
    if (relative() == HUGE_VAL) {
      refuse<SolveError>("{} overflows {}; scale the matrix up or the right-hand side down",
                         job_.name, text(recipe_.dtype));
    }
    if (recipe_.tolerance) {
      refuse<SolveError>(
          "{} can't be refined beyond a relative residual of {:.2e}, against a tolerance of "
          "{:.2e}; raise the tolerance",
          job_.name, relative(), *recipe_.tolerance);
    }
    refuse<SolveError>(
        "{} can't be refined to an error of {:.0e}, as the matrix is too ill-conditioned; set a "
        "tolerance, to accept a relative residual of {:.2e}",
        job_.name, direct_error, relative());
  }

  double limit() const {
    if (recipe_.tolerance) return *recipe_.tolerance;
    const double noise = std::min(epsilon * now_.terms / b_norm_, largest_noise);
    return std::max(is_single(recipe_.dtype) ? 1e-5 : 1e-10, noise);
  }
  double scaled_limit() const {
    return recipe_.tolerance.value_or(is_single(recipe_.dtype) ? 1e-6 : 1e-8);
  }
  double scaled() const {
    const bool counts = equations_.has_unlike_rows() && now_.scaled_signal > 0;
    return counts ? now_.scaled_signal / now_.scaled_b : 0;
  }
  // The factor by which the residual has yet to fall.
  double excess() const { return std::max(relative() / limit(), scaled() / scaled_limit()); }

  void iterate() {
    converge(1);
    bool is_met = recipe_.tolerance ? relative() <= limit() : excess() <= 1;
    if (is_met) check_not_run_away();
    round();
    if (is_met && recipe_.tolerance && !(relative() <= limit())) {
      // Leave the rounding nearly all of the tolerance.
      converge(0.01);
      round();
      is_met = relative() <= limit();
    }
    if ((!is_met || ending_ == Ending::stopped) && !job_.failure) job_.failure = why_it_failed();
  }

  // Along a null vector x can grow until its residual is all rounding, and small only by luck.
  void check_not_run_away() const {
    const double most = std::max(limit(), run_away_residual) * b_norm_;
    if (epsilon * now_.terms <= most || equations_.residual_after_rounding() <= 2 * most) return;
    refuse<SolveError>(
        "{} has grown until rounding decides its residual, so the matrix seems singular; {}",
        job_.name, s_.remedy_for_singularity());
  }

  // Until the residual is within that share of its limits, or the method gets no further.
  void converge(double share) {
    while (!(excess() <= share) && !job_.is_ended) {
      if (iterations_ >= recipe_.max_iterations) {
        ending_ = Ending::out_of_iterations;
        return;
      }
      const bool has_helped = run_cycle(share);
      job_.is_ended = ending_ == Ending::stopped || (ending_ > Ending::stopped && excess() > share);
      if (!has_helped || ending_ != Ending::by_itself) return;
    }
  }

  // PETSc's MINRES takes a product below 1e-50 for a breakdown, so it gets no tiny residual.
  double scale_of_residual() const {
    const double size = now_.residual / std::sqrt(s_.row_sizes(false).most);
    return std::isnormal(size) && size < 1e-12 ? std::ldexp(1.0, std::ilogb(size)) : 1;
  }

  bool run_cycle(double share) {
    if (scaled() > share * scaled_limit()) equations_.drop_noise();
    // A later cycle aims lower, to allow for the drift that has made it necessary.
    const double reduction = share / excess() / (iterations_ == 0 ? 1 : 2);
    Cycle cycle{job_.users,
                reduction > epsilon ? reduction : epsilon,
                recipe_.max_iterations - iterations_,
                {iterations_, relative()},
                recipe_.patience(s_.matrix().diameter())};
    const double scale = scale_of_residual();
    if (scale != 1) check_petsc(VecScale(s_.residual, 1 / scale));
    s_.run(recipe_, job_.adjoint, cycle);
    iterations_ += cycle.iterations;
    ending_ = cycle.ending;

    check_petsc(VecAYPX(s_.step, scale, s_.x));
    const Progress next = equations_.measure(s_.step);
    // CG and MINRES lower a norm of their own, even while the residual rises.
    const bool is_sure_gain = recipe_.needs_hermitian() && next.residual < HUGE_VAL &&
                              (ending_ == Ending::out_of_iterations || ending_ == Ending::stopped);
    const bool helps = is_sure_gain || next.residual < now_.residual ||
                       (scaled() > 0 && next.scaled_signal < now_.scaled_signal);
    if (!helps) return false;
    check_petsc(VecCopy(s_.step, s_.x));
    now_ = next;
    return true;
  }

  std::string why_it_failed() const {
    const std::string after =
        fmt::format("after {} iterations of {}", iterations_, recipe_.method_name());
    if (ending_ == Ending::stopped) {
      return message(
          "{} was stopped by the monitor {}, at a relative residual of {:.2e}; catch this "
          "ConvergenceError to get the best iterate",
          job_.name, after, relative());
    }
    if (ending_ == Ending::failed_preconditioner) {
      return message("the preconditioner broke down {}; use another, or a direct method", after);
    }
    if (ending_ == Ending::indefinite_matrix || ending_ == Ending::indefinite_preconditioner) {
      // MINRES blames the matrix, which it doesn't need to be definite.
      const bool is_matrix = ending_ == Ending::indefinite_matrix && recipe_.needs_definite();
      return message("the {} proved singular or not positive definite {}; use gmres",
                     is_matrix ? "matrix" : "preconditioner", after);
    }
    const bool is_plain = !(relative() <= limit());
    const char* remedy = "raise the tolerance";
    if (ending_ == Ending::out_of_iterations) remedy = "raise max_iterations";
    if (ending_ == Ending::stagnated) remedy = "raise restart, set max_iterations";
    return message(
        "{} did not converge{}: {}, the relative residual{} is {:.2e}, against a tolerance of "
        "{:.2e}; {}, or use a better preconditioner or a direct method",
        job_.name, ending_ == Ending::stagnated ? ", and has stagnated" : "", after,
        is_plain ? "" : ", with the rows scaled to one size,", is_plain ? relative() : scaled(),
        is_plain ? limit() : scaled_limit(), remedy);
  }

  SetUp& s_;
  Job& job_;
  const Recipe& recipe_;
  Equations equations_;
  double b_norm_;
  Progress now_{};
  std::int64_t iterations_ = 0;
  Ending ending_ = Ending::by_itself;  // of the last cycle
};

// A power of 2 by which to divide b and x, so that the squares of both stay in range.
double safe_scale(SetUp& s) {
  const auto exponent_of = [](double size) { return std::isnormal(size) ? std::ilogb(size) : 0; };
  const double largest = norm_of(s.b, NORM_INFINITY);
  const int of_b = exponent_of(largest > 0 ? std::max(largest, DBL_MIN) : 1);
  const int of_a = exponent_of(s.row_sizes(false).most);
  if (std::max(std::abs(of_a), std::abs(of_b)) <= harmless_exponent) return 1;
  return std::ldexp(1.0, std::clamp(of_b - of_a / 2, -1000, 1000));
}

// Takes b's part in the null space away, and returns the norm of the rest.
double project_right_hand_side(SetUp& s) {
  const double whole = norm_of(s.b);
  if (s.null_space().empty()) return whole;
  // The second pass removes the rounding errors of the first, which may be most of what is left.
  for (int pass = 0; pass < 2; ++pass) s.null_space().remove_from(s.b);
  const double left = norm_of(s.b);
  return left <= noise_roundings * epsilon * whole ? 0 : left;
}

}  // namespace

void solve_checked(SetUp& set_up, Job& job) {
  if (job.recipe.is_direct()) {
    check_petsc(VecSet(set_up.x, 0));
    if (!job.recipe.tolerance && !set_up.inverse_norm) probe_inverse(set_up, job);
  }
  const double scale = safe_scale(set_up);
  for (Vec vector : {Vec(set_up.b), Vec(set_up.x)}) check_petsc(VecScale(vector, 1 / scale));

  const double b_norm = project_right_hand_side(set_up);
  if (b_norm == 0) return check_petsc(VecSet(set_up.x, 0));
  const bool has_guess = norm_of(set_up.x, NORM_INFINITY) > 0;
  if (has_guess) set_up.null_space().remove_from(set_up.x);
  const SolveStats stats = Course(set_up, job, b_norm, has_guess).solve();
  job.worst = {std::max(job.worst.iterations, stats.iterations),
               std::max(job.worst.residual, stats.residual)};
  check_petsc(VecScale(set_up.x, scale));
}

}  // namespace spgrad::mpi::detail
