#include "cuda/stand_in/rules.hpp"

#include <utility>

#include "cuda/stand_in/streams.hpp"

namespace spgrad::stand_in {
namespace {

struct Violations {
  std::vector<std::string> messages;
};

}  // namespace

bool obeys_rules(const char* call, detail::FunctionRef<void()> body) {
  try {
    body();
    return true;
  } catch (const Violation& violation) {
    global<Violations>().messages.push_back(fmt::format("{}: {}", call, violation.what()));
    return false;
  }
}

Counters counters() {
  const auto held = lock();
  return global<Counters>();
}

std::vector<std::string> take_violations() {
  const auto held = lock();
  for (int device = 0; device < device_count; ++device) wait_for_device(device);
  return std::exchange(global<Violations>().messages, {});
}

}  // namespace spgrad::stand_in
