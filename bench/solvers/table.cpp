#include "table.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <stdexcept>

#include "support/program.hpp"
#include "system.hpp"

namespace spgrad::bench {

void print_rows(const std::vector<Source>& sources,
                const std::function<std::string(const Source&)>& row) {
  bool any = false;
  for (const Source& source : sources) {
    naming_errors(source.name, [&] {
      try {
        fmt::print("{:<24}{}\n", source.name, row(source));
        any = true;
      } catch (const Unsuitable& reason) {
        fmt::print("{:<24}skipped: {}\n", source.name, reason.what());
      }
    });
    std::fflush(stdout);
  }
  if (!any) throw std::runtime_error("no matrix was suitable; see --help");
  fmt::print("\n");
}

}  // namespace spgrad::bench
