#include <fmt/format.h>
#include <fmt/ranges.h>

#include "documents.hpp"
#include "statistics.hpp"
#include "support/text.hpp"

namespace spgrad::bench::reports {
namespace {

// Each heading stands beside its cell, so that the two can't drift apart.
class Row {
 public:
  void text(std::string_view heading, std::string_view value) { add(heading, csv_text(value)); }
  void count(std::string_view heading, std::int64_t value) { add(heading, fmt::to_string(value)); }
  void figure(std::string_view heading, std::optional<double> value) {
    add(heading, value ? fmt::format("{:.6g}", *value) : "");
  }

  std::string headings() const { return line(headings_); }
  std::string cells() const { return line(cells_); }

 private:
  void add(std::string_view heading, std::string cell) {
    headings_.push_back(csv_text(heading));
    cells_.push_back(std::move(cell));
  }
  static std::string line(const std::vector<std::string>& fields) {
    return fmt::format("{}\r\n", fmt::join(fields, ","));
  }

  std::vector<std::string> headings_;
  std::vector<std::string> cells_;
};

// The cells are empty for a peer that didn't run the case.
void add_time(Row& row, const std::string& library, const Time* time) {
  const auto field = [time](double Time::*member) {
    return time != nullptr ? std::optional(time->*member) : std::nullopt;
  };
  row.figure(library + "_seconds", field(&Time::seconds));
  row.figure(library + "_spread", field(&Time::spread));
  row.figure(library + "_first_call_seconds", field(&Time::first_call_seconds));
  row.text(library + "_route", time != nullptr ? time->route : "");
}

Row row_of(const Record& record, const Run& run, const std::vector<std::string>& peers) {
  Row row;
  row.text("matrix", record.matrix);
  row.count("rows", record.rows);
  row.count("cols", record.cols);
  row.count("nnz", record.nnz);
  row.text("group", record.group);
  row.count("batch", record.batch);
  row.count("width", record.width);
  row.text("dtype", record.dtype);
  row.text("mode", record.mode);
  row.text("layout", record.layout);
  row.count("threads", record.threads);
  row.count("correct", record.correct ? 1 : 0);
  row.figure("gflops", record.gflops);
  row.figure("flops", record.flops);
  row.figure("bytes", record.bytes);
  row.figure("ceiling_seconds", record.ceiling_seconds);
  row.figure("ceiling_share", record.ceiling_share());
  row.figure("best_ratio", record.speedup());
  add_time(row, "spgrad", &record.ours);
  for (const std::string& peer : peers) {
    add_time(row, peer, record.peer(peer));
    row.figure(peer + "_ratio", record.ratio_to(peer));
  }
  row.text("processor", run.processor());
  row.text("mkl_kernels", run.mkl_kernels.value_or(""));
  row.text("strategy", record.strategy);
  row.text("verdict", record.verdict);
  row.count("noisy", record.noisy ? 1 : 0);
  return row;
}

}  // namespace

std::string csv_table(const Run& run) {
  const std::vector<std::string> peers = peer_names(run);
  std::string table;
  for (const Record& record : run.cases) {
    const Row row = row_of(record, run, peers);
    if (table.empty()) table = row.headings();
    table += row.cells();
  }
  return table;
}

}  // namespace spgrad::bench::reports
