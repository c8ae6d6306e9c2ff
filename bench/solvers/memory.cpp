// The peak memory of one solve with its gradients, and of PARDISO's two solves.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string_view>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "child.hpp"
#include "measurements.hpp"
#include "pardiso_choice.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"
#include "table.hpp"

namespace spgrad::bench {
namespace {

// Resident megabytes.
struct Footprint {
  double before = 0;
  double peak = 0;
  double code = 0;  // what the solver paged in from its libraries

  // The floor keeps the ratio for a tiny system finite.
  double added() const { return std::max(peak - before - code, 0.1); }
};

class PeakWatch {
 public:
  // Making the system leaves a peak that could hide the solver's, and free memory for it to reuse.
  PeakWatch() {
    release_scratch();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    forget_peak();
    mapped_ = mapped_megabytes();
    before_ = peak_megabytes();
  }

  Footprint footprint() const { return {before_, peak_megabytes(), mapped_megabytes() - mapped_}; }

 private:
  double before_;
  double mapped_;
};

struct MemoryRun {
  std::int64_t unknowns = 0;
  std::int64_t entries = 0;
  DType dtype = DType::float64;
  double forward_seconds = 0;
  double backward_seconds = 0;
  SolveStats forward{};  // spgrad's alone
  SolveStats backward{};
  Footprint footprint{};
};

MemoryRun run_on(const System& system) {
  return {.unknowns = system.b.numel(), .entries = system.a.nnz(), .dtype = system.a.dtype()};
}

MemoryRun run_spgrad(const Source& source, Method method) {
  const System system = load_system(source);
  const Tensor values = system.a.values().detach().requires_grad_();
  const Tensor b = system.b.detach().requires_grad_();
  const auto report = std::make_shared<SolveReport>();
  MemoryRun run = run_on(system);

  const PeakWatch peak;
  Stopwatch watch;
  const Tensor x = solve(system.a.with_values(values), b, {.method = method, .report = report});
  run.forward_seconds = watch.seconds();
  watch = {};
  const std::vector<Tensor> gradients = grad(x, {values, b}, system.grad_x);
  run.backward_seconds = watch.seconds();
  run.footprint = peak.footprint();  // before the check's own arrays

  check_with_gradients(system, x, gradients[0], gradients[1]);
  run.forward = report->forward;
  run.backward = report->adjoint.value();
  return run;
}

// PARDISO's copy of the matrix is made first, as its user would hold that in place of ours.
MemoryRun run_pardiso(const Source& source, const peers::PardisoSettings& settings) {
  const System system = load_system(source);
  PardisoRoute route(system, settings);
  MemoryRun run = run_on(system);

  const PeakWatch peak;
  run.forward_seconds = route.analyse();
  run.forward_seconds += route.factorize();
  run.forward_seconds += route.solve();
  run.backward_seconds = route.solve_adjoint();
  run.footprint = peak.footprint();

  check_solution(system, route.x());
  check_adjoint(system, route.grad_b());
  return run;
}

// MKL keeps its buffers, so the trials have a process of their own.
peers::PardisoSettings settings_from_child(const Source& source, const Options& options) {
  return in_child([&] {
    const System system = load_system(source);
    return peers::PardisoSettings(
        choose_pardiso(system, num_threads(), options.tune_pardiso).settings());
  });
}

void require_pardiso(const Options& options) {
  if (options.pardiso) return;
  throw std::runtime_error("PARDISO's memory needs a build with MKL, and can't go with --eigen");
}

void print_run(const Source& source, const MemoryRun& run, std::string_view forward_note,
               std::string_view backward_note) {
  fmt::print("{}: {} unknowns, {} entries, {}, threads: {}\n", source.name, run.unknowns,
             run.entries, name(run.dtype), num_threads());
  fmt::print("peak RSS before solving: {:.0f} MB\n", run.footprint.before);
  fmt::print("forward  {:8.3f} s, {}\n", run.forward_seconds, forward_note);
  fmt::print("backward {:8.3f} s, {}\n", run.backward_seconds, backward_note);
  fmt::print("results: correct\npeak RSS: {:.0f} MB\n", run.footprint.peak);
  fmt::print("added by solving, without code: {:.1f} MB\n", run.footprint.added());
}

std::string stats_note(const SolveStats& stats) {
  return fmt::format("{} iterations, residual {:.1e}", stats.iterations, stats.residual);
}

}  // namespace

void measure_memory(const Source& source, Method method) {
  const MemoryRun run = run_spgrad(source, method);
  print_run(source, run, stats_note(run.forward), stats_note(run.backward));
}

void measure_pardiso_memory(const Source& source, const Options& options) {
  require_pardiso(options);
  const peers::PardisoSettings settings = settings_from_child(source, options);
  const MemoryRun run = run_pardiso(source, settings);
  print_run(source, run, fmt::format("{}, by {}", describe(settings), pardiso_name()),
            "the adjoint solve alone");
}

void compare_memory(const std::vector<Source>& sources, const Options& options) {
  require_pardiso(options);
  fmt::print("The peak resident memory that a solve and its gradients add, on {} of\n",
             counted(num_threads(), "thread"));
  fmt::print("{}: MB (spgrad's / PARDISO's; lower is better)\n", cpu_name());
  run_in_child([] { fmt::print("The peer is {}.\n\n", pardiso_name()); }, {});
  fmt::print("{:<24}{:>9}{:>15}{:>19}{:>15}{:>19}  PARDISO's settings\n", "matrix", "unknowns",
             "PARDISO adds", "spgrad adds", "PARDISO peak", "spgrad peak");

  std::vector<Ratio> added;
  std::vector<Ratio> peaks;
  print_rows(sources, [&](const Source& source) {
    const peers::PardisoSettings settings = settings_from_child(source, options);
    const MemoryRun peer = in_child([&] { return run_pardiso(source, settings); });
    const MemoryRun own = in_child([&] { return run_spgrad(source, Method::automatic); });
    std::string row = fmt::format("{:>9}", own.unknowns);
    const auto add_cells = [&](double theirs, double ours, std::vector<Ratio>& ratios) {
      ratios.push_back({source.name, ours / theirs});
      row += fmt::format("{:>15.1f}{:>11.1f} ({:5.2f})", theirs, ours, ours / theirs);
    };
    add_cells(peer.footprint.added(), own.footprint.added(), added);
    add_cells(peer.footprint.peak, own.footprint.peak, peaks);
    return row + "  " + describe(settings);
  });
  print_summary("added memory", added, Better::lower);
  print_summary("the process's peak", peaks, Better::lower);
}

}  // namespace spgrad::bench
