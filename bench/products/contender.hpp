#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <spgrad/tensor.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "peers/peers.hpp"
#include "problem.hpp"

namespace spgrad::bench {

// One library's way of solving a problem. It keeps its own time, as a device needs to.
class Contender {
 public:
  Contender() = default;
  Contender(const Contender&) = delete;
  Contender& operator=(const Contender&) = delete;
  virtual ~Contender() = default;

  // Solves the problem `calls` times, and gives the seconds taken. The first call includes any
  // analysis of the matrix.
  virtual double time(std::int64_t calls) = 0;
  // Fills the memory that the next call will write with values that fail the check.
  virtual void poison() = 0;
  // The last call's results, as `Problem::check` takes them.
  virtual std::vector<Tensor> outputs() const = 0;
  // Runs a forward product, untimed, and says how. Only spgrad can tell.
  virtual std::string strategy() { return {}; }
};

// A library enters once for each route that it could take.
struct Entrant {
  std::string_view library;
  std::string_view route;
  std::unique_ptr<Contender> contender;
};

class Platform;

// The problem and the platform must outlive the entrants.
Entrant spgrad_entrant(const Problem& problem, Storage layout, const Platform& platform);
std::vector<Entrant> peer_entrants(const Problem& problem, const peers::Library& library);

inline void fill_with_nan(const Tensor& tensor) {
  tensor.detach().fill_(std::numeric_limits<double>::quiet_NaN());
}

}  // namespace spgrad::bench
