// A fault on the GPU ruins the CUDA context for good, and a context doesn't survive a fork. So this
// process never starts CUDA: children run the probes, and a new one carries on after any fault.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <system_error>

#include "checks.hpp"

namespace spgrad::vendor_checks {
namespace {

constexpr int exit_failed = 1;
constexpr int exit_cannot_run = 2;
constexpr int exit_no_gpu = 77;
constexpr unsigned seconds_per_probe = 30;

constexpr const char* usage = R"(Usage: spgrad-vendor-checks [NUMBER...]

Calls cuSPARSE directly, to see what it does where its manual is silent. A line starts with "pass"
or "FAIL" if spgrad relies on the behaviour, and otherwise with "seen". Errors are relative to the
largest element of the right answer.
Exit status: 0, or 1 after any FAIL, or 2 if the checks could not run, or 77 without a GPU.

The checks, which all run by default:
)";

// In memory that is shared with the children.
struct Tally {
  std::size_t next_probe = 0;
  int passed = 0;
  int failed = 0;
  int seen = 0;
};

[[noreturn]] void fail_in(const char* call) {
  throw std::system_error(errno, std::generic_category(), call);
}

Tally& shared_tally() {
  void* memory =
      mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_in("mmap");
  return *new (memory) Tally;
}

// Gives the child's wait status. It exits with what `body` returns.
int in_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child < 0) fail_in("fork");
  if (child == 0) {
    alarm(seconds_per_probe);
    try {
      _exit(body());
    } catch (const std::exception& error) {
      fmt::print(stderr, "spgrad-vendor-checks: {}\n", error.what());
      _exit(exit_cannot_run);
    }
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) fail_in("waitpid");
  return status;
}

int describe_gpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    fmt::print("skipped: no GPU can be used, as CUDA reports \"{}\"\n",
               cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
    return exit_no_gpu;
  }
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, 0));
  int version = 0;
  check(cusparseGetVersion(Session().handle.get(), &version));
  fmt::print("cuSPARSE {} on {} (sm_{}{})\n", version, gpu.name, gpu.major, gpu.minor);
  return 0;
}

void record(const Probe& probe, const Observation& observation, Tally& tally) {
  const char* verdict = !probe.relied_on ? "seen" : observation.right ? "pass" : "FAIL";
  fmt::print("  {}  {}: {}\n", verdict, probe.label, observation.text);
  ++(!probe.relied_on ? tally.seen : observation.right ? tally.passed : tally.failed);
  ++tally.next_probe;
}

// Stops after a probe that leaves CUDA unusable.
int run_probes(const std::vector<Probe>& probes, Tally& tally) {
  const Session session;
  while (tally.next_probe < probes.size()) {
    const Probe& probe = probes[tally.next_probe];
    alarm(seconds_per_probe);
    try {
      record(probe, probe.observe(session), tally);
    } catch (const std::exception& error) {
      record(probe, {false, error.what()}, tally);
    }
    if (cudaDeviceSynchronize() != cudaSuccess) break;
    cudaGetLastError();  // or the next call to cuSPARSE could take it for its own
  }
  _exit(0);  // without destroying the session, which may be ruined
}

void run_check(const std::vector<Probe>& probes, Tally& tally) {
  tally.next_probe = 0;
  while (tally.next_probe < probes.size()) {
    const int status = in_child([&] { return run_probes(probes, tally); });
    if (status == 0 || tally.next_probe == probes.size()) continue;
    const char* cause = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "CUDA did not start";
    record(probes[tally.next_probe], {false, fmt::format("the process died: {}", cause)}, tally);
  }
}

int run(const std::vector<std::string>& arguments) {
  const std::vector<Check> checks = all_checks();
  std::vector<bool> chosen(checks.size(), arguments.empty());
  for (const std::string& argument : arguments) {
    std::size_t i = 0;
    while (i < checks.size() && argument != std::to_string(i + 1)) ++i;
    if (i < checks.size()) {
      chosen[i] = true;
      continue;
    }
    const bool asked = argument == "--help" || argument == "-h";
    std::FILE* out = asked ? stdout : stderr;
    fmt::print(out, "{}", usage);
    for (i = 0; i < checks.size(); ++i) fmt::print(out, "{:4}. {}\n", i + 1, checks[i].question);
    return asked ? 0 : exit_cannot_run;
  }

  if (const int status = in_child(describe_gpu); status != 0) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : exit_cannot_run;
  }
  Tally& tally = shared_tally();
  for (std::size_t i = 0; i < checks.size(); ++i) {
    if (!chosen[i]) continue;
    fmt::print("\n{}. {}\n", i + 1, checks[i].question);
    run_check(checks[i].probes, tally);
  }
  fmt::print("\n{} passed, {} failed, {} seen\n", tally.passed, tally.failed, tally.seen);
  return tally.failed == 0 ? 0 : exit_failed;
}

}  // namespace
}  // namespace spgrad::vendor_checks

int main(int argc, char** argv) {
  // A child must neither inherit buffered text nor lose its own.
  static_cast<void>(std::setvbuf(stdout, nullptr, _IONBF, 0));
  try {
    return spgrad::vendor_checks::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "spgrad-vendor-checks: %s\n", error.what()));
    return spgrad::vendor_checks::exit_cannot_run;
  }
}
