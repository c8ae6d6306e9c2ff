#include "sources.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <spgrad/spgrad.hpp>
#include <stdexcept>
#include <string_view>

#include "generators.hpp"
#include "support/matrix_files.hpp"
#include "support/text.hpp"

namespace spgrad::bench {
namespace {

struct Generator {
  std::string_view prefix;
  int dimensions;
  int entries_per_point;
  std::array<std::int32_t, 2> suite_sides;  // the second takes ten times the work; 0 for none
  CsrTensor (*generate)(std::int32_t side);
  Tensor (*rigid_motions)(std::int32_t side) = nullptr;
};

constexpr std::array<Generator, 10> generators{{
    {"poisson2d:", 2, 5, {424, 912}, [](std::int32_t side) { return poisson(2, side); }},
    {"poisson3d:", 3, 7, {33, 48}, [](std::int32_t side) { return poisson(3, side); }},
    {"elasticity3d:", 3, 3 * 81, {19, 28}, elasticity, rigid_motions},
    {"convection2d:", 2, 5, {315, 677}, [](std::int32_t side) { return convection(2, side); }},
    {"convection3d:", 3, 7, {26, 38}, [](std::int32_t side) { return convection(3, side); }},
    {"stokes2d:", 2, 18, {130, 280}, stokes},
    {"smooth2d:", 2, 5, {}, [](std::int32_t side) { return diffusion(2, side, Field::smooth); }},
    {"smooth3d:", 3, 7, {}, [](std::int32_t side) { return diffusion(3, side, Field::smooth); }},
    {"rough2d:", 2, 5, {}, [](std::int32_t side) { return diffusion(2, side, Field::rough); }},
    {"rough3d:", 3, 7, {}, [](std::int32_t side) { return diffusion(3, side, Field::rough); }},
}};

Source generated_source(const Generator& generator, std::int32_t side) {
  Source source{fmt::format("{}{}", generator.prefix, side),
                [=] { return generator.generate(side); }};
  if (generator.rigid_motions != nullptr) {
    source.rigid_motions = [=] { return generator.rigid_motions(side); };
  }
  return source;
}

std::int32_t parse_side(const std::string& name, const Generator& generator) {
  constexpr double most_entries = std::numeric_limits<std::int32_t>::max();  // for the peers
  const char* const end = name.data() + name.size();
  std::int32_t side = 0;
  const bool whole = std::from_chars(name.data() + generator.prefix.size(), end, side).ptr == end;
  const int largest =
      std::pow(most_entries / generator.entries_per_point, 1.0 / generator.dimensions);
  if (!whole || side < 2 || side > largest) {
    throw std::runtime_error(
        fmt::format("{}: the side must be an integer from 2 to {}", name, largest));
  }
  return side;
}

CsrTensor read_file(const std::filesystem::path& file) {
  const CsrTensor a = load_csr(file);
  return is_complex(a.dtype()) ? a : a.to(DType::float64);
}

}  // namespace

std::vector<Source> list_sources(const std::vector<std::string>& arguments) {
  std::vector<Source> sources;
  for (const std::string& argument : arguments) {
    const auto named = std::ranges::find_if(
        generators, [&](const Generator& kind) { return argument.starts_with(kind.prefix); });
    if (named != generators.end()) {
      sources.push_back(generated_source(*named, parse_side(argument, *named)));
    } else if (argument == "suite") {
      for (const int size : {0, 1}) {
        for (const Generator& kind : generators) {
          if (kind.suite_sides[size] == 0) continue;
          sources.push_back(generated_source(kind, kind.suite_sides[size]));
        }
      }
    } else {
      for (const auto& file : matrix_files(argument)) {
        sources.push_back({printable(matrix_name(file)), [file] { return read_file(file); }});
      }
    }
  }
  return sources;
}

}  // namespace spgrad::bench
