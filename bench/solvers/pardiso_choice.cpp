#include "pardiso_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "support/machine.hpp"

namespace spgrad::bench {
namespace {

using peers::PardisoSettings;
using peers::Structure;

std::vector<PardisoSettings> candidates(Structure structure, int threads, bool tune) {
  std::vector<PardisoSettings> list;
  for (const bool matching : {false, true}) {
    if (matching && structure == Structure::positive_definite) break;
    const PardisoSettings classic{.structure = structure, .threads = threads, .matching = matching};
    list.push_back(classic);
    if (!tune) continue;
    list.emplace_back(classic).two_level = true;
    list.emplace_back(classic).minimum_degree = true;
  }
  return list;
}

// Takes the least refinement that passes.
std::optional<PardisoRoute> passing_route(const System& system, const PardisoSettings& settings) {
  PardisoRoute route(system, settings);
  route.analyse();
  route.factorize();
  for (const int steps : {0, 1, 2, 4, 20}) {
    if (route.failed()) break;
    route.set_refinement(steps);
    route.solve();
    route.solve_adjoint();
    if (!solves(system, route.x()) || !solves_adjoint(system, route.grad_b())) continue;
    if (!recovers_solution(system, route.x())) break;
    poison(route.x());
    poison(route.grad_b());
    return route;
  }
  return std::nullopt;
}

double least_of_three(const std::function<double()>& time) {
  let_workers_settle();
  keep_workers_off_this_core();
  return std::min({time(), time(), time()});
}

std::optional<PardisoRoute> best_route(const System& system, Structure structure, int threads,
                                       bool tune) {
  std::optional<PardisoRoute> best;
  double best_step = std::numeric_limits<double>::infinity();
  for (const PardisoSettings& settings : candidates(structure, threads, tune)) {
    std::optional<PardisoRoute> route = passing_route(system, settings);
    if (!route) continue;
    if (!tune) return route;
    const double step = least_of_three([&] { return time_pardiso_step(system, *route); });
    const double first = time_pardiso_first(system, route->settings());
    fmt::print("  tried {:<38} step {:10.3f}  first {:10.3f}\n", describe(route->settings()),
               1e3 * step, 1e3 * first);
    if (step < best_step) {
      best_step = step;
      best = std::move(route);
    }
  }
  return best;
}

}  // namespace

PardisoRoute choose_pardiso(const System& system, int threads, bool tune) {
  const bool hermitian = is_hermitian(system.a);
  for (const Structure structure :
       {Structure::positive_definite, Structure::indefinite, Structure::general}) {
    if (structure != Structure::general && !hermitian) continue;
    if (auto route = best_route(system, structure, threads, tune)) return std::move(*route);
  }
  throw Unsuitable("PARDISO can't solve it");
}

std::string describe(const PardisoSettings& settings) {
  std::string text = "LU";
  if (settings.structure == Structure::positive_definite) text = "LLT";
  if (settings.structure == Structure::indefinite) text = "LDL";
  if (settings.minimum_degree) text += " min-degree";
  if (settings.two_level) text += " two-level";
  if (settings.matching) text += " matching";
  if (settings.refinement > 0) text += fmt::format(" refine:{}", settings.refinement);
  return text;
}

double time_pardiso_step(const System& system, PardisoRoute& route) {
  double seconds = route.factorize();
  seconds += route.solve();
  seconds += route.solve_adjoint();
  check_solution(system, route.x());
  check_adjoint(system, route.grad_b());
  return seconds;
}

double time_pardiso_first(const System& system, const PardisoSettings& settings) {
  PardisoRoute route(system, settings);
  double seconds = route.analyse();
  seconds += route.factorize();
  seconds += route.solve();
  check_solution(system, route.x());
  return seconds;
}

}  // namespace spgrad::bench
