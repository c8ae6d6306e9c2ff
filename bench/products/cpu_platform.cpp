#include <algorithm>
#include <spgrad/runtime.hpp>
#include <utility>

#include "platform.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

class CpuPlatform final : public Platform {
 public:
  CpuPlatform(const std::vector<std::string>& peer_names, bool layers)
      : libraries_(peers::libraries()) {
    std::erase_if(libraries_, [&](const peers::Library& library) {
      if (library.kind == peers::Kind::dense && !layers) return true;
      return std::ranges::find(peer_names, library.name) == peer_names.end();
    });
  }

  Device device() const override { return Device::cpu(); }

  Conditions conditions() const override {
    Conditions conditions;
    conditions.cpu = cpu_name();
    for (const peers::Library& library : libraries_) {
      conditions.versions.push_back({library.name, library.version});
      conditions.peers.push_back(library.name);
      if (!library.mkl_kernels.empty()) conditions.mkl_kernels = library.mkl_kernels;
    }
    return conditions;
  }

  std::vector<Rates> rates(const std::vector<int>& thread_counts) const override {
    return measure_rates(thread_counts);
  }

  void set_threads(int count) const override {
    set_num_threads(count);
    peers::set_threads(count);
  }

  std::vector<Entrant> peers(const Problem& problem) const override {
    std::vector<Entrant> entrants;
    for (const peers::Library& library : libraries_) {
      for (Entrant& route : peer_entrants(problem, library)) entrants.push_back(std::move(route));
    }
    return entrants;
  }

  void settle(Workers workers) const override {
    if (workers == Workers::stop) let_workers_settle();
    keep_workers_off_this_core();
  }

  bool workers_running() const override { return running_threads() > 1; }

  double time(const std::function<void()>& work) const override {
    const Stopwatch watch;
    work();
    return watch.seconds();
  }

 private:
  std::vector<peers::Library> libraries_;
};

}  // namespace

std::unique_ptr<Platform> cpu_platform(const std::vector<std::string>& peer_names, bool layers) {
  return std::make_unique<CpuPlatform>(peer_names, layers);
}

}  // namespace spgrad::bench
