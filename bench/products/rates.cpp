#include "rates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "caches.hpp"
#include "peers/probes.hpp"
#include "support/machine.hpp"
#include "support/stopwatch.hpp"

namespace spgrad::bench {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

// Other programs slow the machine in bursts, so each rate is tried at several times.
constexpr int sweeps = 3;

// `probe(repeats)` gives the amount that it did. The best run counts, as noise only slows one, and
// runs are short, so that some fit between interruptions.
template <class Probe>
double best_rate(Probe probe) {
  constexpr double run_seconds = 0.0003;
  constexpr double budget_seconds = 0.012;
  constexpr int fewest_runs = 4;
  double best = 0;
  std::int64_t repeats = 1;
  const Stopwatch total;
  for (int run = 0; run < fewest_runs || total.seconds() < budget_seconds; ++run) {
    const Stopwatch watch;
    const double amount = probe(repeats);
    const double seconds = watch.seconds();
    best = std::max(best, amount / seconds);
    if (seconds < run_seconds) repeats *= 2;
  }
  return best;
}

// The pages are written, as untouched ones would all be the system's one page of zeros.
class Arena {
 public:
  explicit Arena(std::int64_t bytes) : pages_(bytes / peers::page_bytes) {}

  double read_rate(std::int64_t bytes, int threads) const {
    const std::int64_t pages =
        std::min<std::int64_t>(bytes / peers::page_bytes, std::ssize(pages_));
    const std::int64_t each = std::max<std::int64_t>(1, pages / threads);
    return best_rate(
        [&](std::int64_t repeats) { return peers::read_pages(pages_.data(), each, repeats); });
  }

 private:
  std::vector<peers::Page> pages_;
};

std::int64_t beyond(const std::vector<Cache>& caches, int threads) {
  const Cache& last = caches.back();
  return std::clamp(4 * last.bytes * std::min(threads, last.copies), 64 * mebibyte,
                    1024 * mebibyte);
}

Rates rates_on(int threads, const std::vector<Cache>& caches, const Arena& arena) {
  peers::set_threads(threads);
  peers::multiply_add<float>(1);  // starts the workers, so that they can be placed
  keep_workers_off_this_core();

  Rates rates{
      threads, best_rate(peers::multiply_add<float>), best_rate(peers::multiply_add<double>), {}};
  std::int64_t nearer = 0;
  for (const Cache& cache : caches) {
    const int copies = std::min(threads, cache.copies);
    const std::int64_t capacity = cache.bytes * copies;
    // Well beyond the level before, but small, as other programs may hold part of a shared cache.
    const std::int64_t bytes = nearer == 0 ? capacity / 2 : std::min(capacity / 2, 4 * nearer);
    rates.levels.push_back(
        {fmt::format("L{}", cache.level), cache.bytes, copies, arena.read_rate(bytes, threads)});
    nearer = capacity;
  }
  rates.levels.push_back({"memory", {}, 1, arena.read_rate(beyond(caches, threads), threads)});
  return rates;
}

void keep_best(Rates& best, const Rates& other) {
  best.float32_flops = std::max(best.float32_flops, other.float32_flops);
  best.float64_flops = std::max(best.float64_flops, other.float64_flops);
  for (std::size_t i = 0; i < best.levels.size(); ++i) {
    double& rate = best.levels[i].bytes_per_second;
    rate = std::max(rate, other.levels[i].bytes_per_second);
  }
}

}  // namespace

std::vector<Rates> measure_rates(const std::vector<int>& thread_counts) {
  const std::vector<Cache> caches = data_caches();
  if (caches.empty()) return {};
  const Arena arena(beyond(caches, std::ranges::max(thread_counts)));
  let_workers_settle();
  std::vector<Rates> all;
  all.reserve(thread_counts.size());
  for (const int threads : thread_counts) all.push_back(rates_on(threads, caches, arena));
  for (int sweep = 1; sweep < sweeps; ++sweep) {
    for (Rates& rates : all) keep_best(rates, rates_on(rates.threads, caches, arena));
  }
  return all;
}

}  // namespace spgrad::bench
