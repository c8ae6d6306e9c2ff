#include "pardiso_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "support/turns.hpp"

namespace spgrad::bench {
namespace {

using peers::PardisoSettings;
using peers::Structure;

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

// Neither factorisation is always the faster, and they can differ by a factor of two.
std::vector<PardisoRoute> passing_routes(const System& system, Structure structure, int threads,
                                         bool tune) {
  std::vector<PardisoRoute> routes;
  const auto try_settings = [&](const PardisoSettings& settings) {
    if (auto route = passing_route(system, settings)) routes.push_back(std::move(*route));
  };
  const auto unrefined = [](const PardisoRoute& route) { return route.settings().refinement == 0; };
  for (const bool matching : {false, true}) {
    if (matching && structure == Structure::positive_definite) break;
    // Matching can only pay by making the answer right, or by saving its refinement.
    if (matching && !tune && std::ranges::any_of(routes, unrefined)) break;
    for (const bool two_level : {false, true}) {
      PardisoSettings settings{
          .structure = structure, .threads = threads, .two_level = two_level, .matching = matching};
      try_settings(settings);
      settings.minimum_degree = true;
      if (tune && !two_level) try_settings(settings);  // two-level always dissects
    }
  }
  return routes;
}

PardisoRoute fastest_route(const System& system, std::vector<PardisoRoute> routes, bool tune) {
  std::vector<Runner> runners;
  runners.reserve(routes.size());
  for (PardisoRoute& route : routes) {
    runners.push_back({route.settings().threads, [&] { return time_pardiso_step(system, route); }});
  }
  const std::vector<double> steps =
      median_seconds(runners, {.fewest = tune ? 3 : 1, .most = 7, .budget_seconds = 0.7});
  for (std::size_t i = 0; tune && i < routes.size(); ++i) {
    const PardisoSettings& settings = routes[i].settings();
    fmt::print("  tried {:<44} step {:10.3f}  first {:10.3f}\n", describe(settings), 1e3 * steps[i],
               1e3 * time_pardiso_first(system, settings));
  }
  return std::move(routes[std::ranges::min_element(steps) - steps.begin()]);
}

}  // namespace

PardisoRoute choose_pardiso(const System& system, int threads, bool tune) {
  const bool hermitian = is_hermitian(system.a);
  for (const Structure structure :
       {Structure::positive_definite, Structure::indefinite, Structure::general}) {
    if (structure != Structure::general && !hermitian) continue;
    std::vector<PardisoRoute> routes = passing_routes(system, structure, threads, tune);
    if (!routes.empty()) return fastest_route(system, std::move(routes), tune);
  }
  throw Unsuitable("PARDISO can't solve it");
}

PardisoSettings choose_first_solve(const System& system, const PardisoSettings& settings) {
  PardisoSettings quick = settings;
  quick.minimum_degree = true;
  quick.two_level = false;
  const auto route = passing_route(system, quick);
  if (!route) return settings;
  quick = route->settings();
  const std::vector<double> seconds =
      median_seconds({{settings.threads, [&] { return time_pardiso_first(system, settings); }},
                      {settings.threads, [&] { return time_pardiso_first(system, quick); }}},
                     {.fewest = 1, .most = 5, .budget_seconds = 0.7});
  return seconds[1] < seconds[0] ? quick : settings;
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
