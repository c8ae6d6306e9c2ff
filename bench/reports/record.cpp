#include <fmt/format.h>

#include <algorithm>

#include "run.hpp"

namespace spgrad::bench::reports {

const Time* Record::peer(std::string_view library) const {
  const auto found = std::ranges::find(peers, library, &Time::library);
  return found != peers.end() ? &*found : nullptr;
}

const Time* Record::best_peer() const {
  return peers.empty() ? nullptr : &*std::ranges::min_element(peers, {}, &Time::seconds);
}

std::optional<double> Record::ratio_to(std::string_view library) const {
  const Time* time = peer(library);
  return time != nullptr ? std::optional(time->seconds / ours.seconds) : std::nullopt;
}

std::optional<double> Record::speedup() const {
  const Time* best = best_peer();
  return best != nullptr ? ratio_to(best->library) : std::nullopt;
}

std::optional<double> Record::ceiling_share() const {
  return ceiling_seconds ? std::optional(*ceiling_seconds / ours.seconds) : std::nullopt;
}

std::string Record::shape() const {
  if (group == "layer") return fmt::format("b={}", batch);
  return batch > 1 ? fmt::format("{}x{}", batch, width) : fmt::format("n={}", width);
}

std::string Record::title() const { return fmt::format("{} {} {}", matrix, shape(), dtype); }

std::string Record::series() const {
  std::string label = group;
  if (dtype == "float16" || dtype == "bfloat16") label += ' ' + dtype;
  const bool always_trains = group == "training" || group == "once";
  if (mode != "inference" && !always_trains) label += ' ' + mode;
  if (layout != "csr") label += ' ' + layout;
  return label;
}

std::string Record::matrix_with_size() const {
  return fmt::format("{} ({} x {}, {} entries)", matrix, rows, cols, nnz);
}

}  // namespace spgrad::bench::reports
