#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portrait.hpp"
#include "rates.hpp"
#include "results.hpp"
#include "settings.hpp"

namespace spgrad::bench {

struct Version {
  std::string_view library;
  std::string number;
};

// What a figure must be quoted with.
struct Conditions {
  std::string cpu;
  std::optional<std::string> gpu;  // if the products ran on one
  std::vector<Version> versions;
  std::optional<std::string> mkl_kernels;  // if a peer runs on MKL
  std::vector<std::string_view> peers;     // a case may have only some of them
  std::vector<Target> targets;
  Effort effort;
  std::vector<Rates> rates;  // for each thread count; none on a GPU, or without native code
  std::vector<Portrait> matrices;

  const std::string& processor() const { return gpu ? *gpu : cpu; }
  bool has_ceilings() const { return !rates.empty(); }
};

}  // namespace spgrad::bench
