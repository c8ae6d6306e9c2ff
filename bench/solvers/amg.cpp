// CG with algebraic multigrid, beside hypre's BoomerAMG and PETSc's GAMG.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <spgrad/spgrad.hpp>
#include <string>

#include "measurements.hpp"
#include "multigrid_peers.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "system.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

using peers::MultigridRoute;
using peers::MultigridRun;

constexpr double amg_tolerance = 1e-10;

double total_seconds(const MultigridRun& run) { return run.setup_seconds + run.solve_seconds; }

// A fresh pattern, and no memory left from the last turn, as for a first solve.
CsrTensor cold_copy(const CsrTensor& a) {
  release_scratch();
  return csr(a.row_offsets(), a.col_indices(), a.values(), a.shape());
}

class AmgRace {
 public:
  AmgRace(const Source& source, const Options& options)
      : system_(load_system(source)), options_(options) {
    if (is_complex(system_.a.dtype()) || !is_hermitian(system_.a)) {
      throw Unsuitable("not real and symmetric");
    }
    // A product with a random vector would have next to no smooth error to remove.
    system_.b = randn(system_.b.shape(), 1, {.dtype = DType::float64});
    offsets_.assign(system_.a.row_offsets().begin(), system_.a.row_offsets().end());
    if (source.rigid_motions) motions_ = source.rigid_motions();
  }

  // The row of the table. It adds the faster peer's time over ours to `ratios`.
  std::string run(const std::string& name, std::vector<Ratio>& ratios) {
    try {
      time_spgrad();
    } catch (const SolveError&) {
      throw Unsuitable("CG with multigrid can't solve it");
    }
    const int threads = options_.threads.value_or(1);
    // On a virtual machine, memory that has lain idle is much slower to touch. A peer's turn finds
    // what spgrad has just freed, so spgrad's follows an untimed solve.
    const auto time_second_solve = [&] {
      time_spgrad();
      return time_spgrad();
    };
    std::vector<Runner> runners{{threads, time_second_solve},
                                {threads, [&] { return time_setup(); }},
                                {threads, [&] { return time_refresh(); }}};
    const std::array contenders{fastest(peers::boomeramg_routes), fastest(peers::gamg_routes)};
    // A peer that is far behind the other is timed only once, as it would take most of the run.
    const double to_beat = std::min(contenders[0].seconds, contenders[1].seconds);
    for (const Peer& peer : contenders) {
      runners.push_back(
          {1, [&] { return peer.seconds < 2 * to_beat ? time_peer(peer.route) : peer.seconds; }});
    }
    const std::vector<double> seconds = median_seconds(runners, options_.direct_rounds());

    std::string row =
        fmt::format("{:>9}{:>5}{:>9.1f}{:>9.1f}{:>9.2f}", system_.b.numel(), iterations_,
                    1e3 * seconds[0], 1e3 * seconds[1], seconds[2] / seconds[1]);
    std::string settings;
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      const Peer& peer = contenders[i];
      if (!peer.route.run) {
        row += fmt::format("{:>22}", "-");
        continue;
      }
      row += fmt::format("{:>5}{:>9.1f} ({:5.2f})", peer.iterations, 1e3 * seconds[3 + i],
                         seconds[3 + i] / seconds[0]);
      settings += fmt::format("  [{}]", peer.route.settings);
    }
    if (!settings.empty()) ratios.push_back({name, std::min(seconds[3], seconds[4]) / seconds[0]});
    return row + settings;
  }

 private:
  struct Peer {
    MultigridRoute route;  // empty if the library is absent, or can't solve the system
    std::int64_t iterations = 0;
    double seconds = std::numeric_limits<double>::infinity();
  };

  SolveOptions solve_options() const {
    return {.method = Method::cg,
            .tolerance = amg_tolerance,
            .max_iterations = peers::max_peer_iterations,
            .preconditioner = Preconditioner::amg,
            .report = std::make_shared<SolveReport>(),
            .near_null_space = motions_};
  }

  double time_spgrad() {
    factors_.reset();
    const CsrTensor a = cold_copy(system_.a);
    const SolveOptions options = solve_options();
    const Stopwatch watch;
    const Tensor x = solve(a, system_.b, options);
    const double seconds = watch.seconds();
    check_solution(system_, x);
    iterations_ = options.report->forward.iterations;
    return seconds;
  }

  double time_setup() {
    factors_.reset();
    const CsrTensor a = cold_copy(system_.a);
    const Stopwatch watch;
    factors_ = factorize(a, solve_options());
    return watch.seconds();
  }

  // Its turn follows the set-up's.
  double time_refresh() const {
    const CsrTensor doubled = system_.a * 2;
    const Stopwatch watch;
    const Factorization refreshed = factors_.value().refactorize(doubled);
    const double seconds = watch.seconds();
    check_solution(system_, 2 * refreshed.solve(system_.b));
    return seconds;
  }

  peers::MultigridProblem problem() const {
    const auto n = static_cast<std::int32_t>(system_.b.numel());
    return {{n, n, offsets_.data(), system_.a.col_indices().data()},
            values_.data<double>().data(),
            system_.b.data<double>().data(),
            amg_tolerance,
            motions_ ? motions_->data<double>().data() : nullptr};
  }

  // Nothing if the solution is wrong.
  std::optional<MultigridRun> try_peer(const MultigridRoute& route) const {
    std::vector<double> x(system_.b.numel(), std::numeric_limits<double>::quiet_NaN());
    const MultigridRun run = route.run(x.data());
    return solves(system_, tensor(x)) ? std::optional(run) : std::nullopt;
  }

  double time_peer(const MultigridRoute& route) const {
    const auto run = try_peer(route);
    if (!run) throw WrongResult("a peer's solution is wrong");
    return total_seconds(*run);
  }

  Peer fastest(decltype(peers::gamg_routes) routes) const {
    Peer best;
    if (!options_.multigrid_peers) return best;
    for (const MultigridRoute& route : routes(problem())) {
      const auto run = try_peer(route);
      if (run && total_seconds(*run) < best.seconds)
        best = {route, run->iterations, total_seconds(*run)};
    }
    return best;
  }

  System system_;
  const Options& options_;
  Tensor values_ = system_.a.values();
  std::vector<std::int32_t> offsets_;
  std::optional<Tensor> motions_;
  std::optional<Factorization> factors_;
  std::int64_t iterations_ = 0;
};

}  // namespace

void compare_amg(const std::vector<Source>& sources, const Options& options) {
  fmt::print("CG with multigrid to a residual of {}, with its set-up, on\n", amg_tolerance);
  fmt::print("{}: median ms (the peer's time / spgrad's; higher is better)\n\n", cpu_name());
  fmt::print("{:<24}{:>9}{:>5}{:>9}{:>9}{:>9}{:>5}{:>17}{:>5}{:>17}\n", "matrix", "unknowns", "its",
             "spgrad", "set-up", "refresh", "its", "BoomerAMG", "its", "GAMG");
  std::vector<Ratio> ratios;
  print_rows(sources, [&](const Source& source) {
    return AmgRace(source, options).run(source.name, ratios);
  });
  print_summary("the faster peer", ratios, Better::higher);
}

}  // namespace spgrad::bench
