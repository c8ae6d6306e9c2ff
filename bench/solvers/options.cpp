#include "options.hpp"

#include <fmt/format.h>

#include <charconv>
#include <spgrad/runtime.hpp>
#include <stdexcept>
#include <string>
#include <utility>

#include "peers/pardiso.hpp"

namespace spgrad::bench {
namespace {

int parse_count(const std::string& option, const std::string& text) {
  constexpr int most = 1024;
  const char* const end = text.data() + text.size();
  int count = 0;
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most) {
    throw std::runtime_error(fmt::format("{} takes an integer from 1 to {}", option, most));
  }
  return count;
}

}  // namespace

std::vector<int> Options::thread_counts() const {
  if (threads) return {*threads};
  if (num_threads() == 1) return {1};
  return {1, num_threads()};
}

Rounds Options::direct_rounds() const {
  if (rounds) return {.fewest = *rounds, .most = *rounds};
  // A call that takes seconds averages out its own noise.
  return {.fewest = 2, .budget_seconds = 2.5};
}

Options take_options(Arguments& words) {
  Options options;
  options.pardiso = peers::has_pardiso();
  Arguments others;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto count = [&] { return parse_count(word, ++i < words.size() ? words[i] : ""); };
    if (word == "--threads") {
      options.threads = count();
    } else if (word == "--rounds") {
      options.rounds = count();
    } else if (word == "--eigen") {
      options.pardiso = false;
    } else if (word == "--tune-pardiso") {
      options.tune_pardiso = true;
    } else if (word == "--no-first") {
      options.first_solve = false;
    } else if (word == "--no-hessian") {
      options.hessian = false;
    } else if (word == "--no-peers") {
      options.multigrid_peers = false;
    } else if (word.starts_with("--")) {
      throw std::runtime_error(fmt::format("there is no option {}; see --help", word));
    } else {
      others.push_back(word);
    }
  }
  if (options.tune_pardiso && !options.pardiso) {
    throw std::runtime_error("--tune-pardiso needs a build with MKL, and can't go with --eigen");
  }
  words = std::move(others);
  return options;
}

}  // namespace spgrad::bench
