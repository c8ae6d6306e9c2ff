#include <fmt/format.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "run.hpp"
#include "support/text.hpp"

namespace spgrad::bench::reports {
namespace {

using Json = nlohmann::json;

// Within these, every product, quotient and logarithm of two figures is finite.
constexpr double least_figure = 1e-30;
constexpr double greatest_figure = 1e30;

// A value that knows its place in the document, for the errors. A missing one is null.
class Field {
 public:
  Field(const Json& value, std::string path) : value_(&value), path_(std::move(path)) {}

  void require(bool holds, std::string_view expected) const {
    if (holds) return;
    const std::string place = path_.empty() ? "the document" : printable(path_);
    throw std::domain_error(present() ? fmt::format("{} should be {}", place, expected)
                                      : fmt::format("{} is missing", place));
  }

  bool present() const { return !value_->is_null(); }

  Field operator[](const std::string& key) const {
    static const Json missing;
    require(value_->is_object(), "an object");
    const auto found = value_->find(key);
    return {found != value_->end() ? *found : missing, path_.empty() ? key : path_ + '.' + key};
  }

  std::vector<std::string> keys() const {
    require(value_->is_object(), "an object");
    std::vector<std::string> names;
    names.reserve(value_->size());
    for (const auto& item : value_->items()) names.push_back(item.key());
    return names;
  }

  template <class Read>
  auto list(Read read) const {
    require(value_->is_array() && !value_->empty(), "a list that isn't empty");
    std::vector<decltype(read(*this))> items;
    items.reserve(value_->size());
    for (const Json& item : *value_) {
      items.push_back(read(Field(item, fmt::format("{}[{}]", path_, items.size()))));
    }
    return items;
  }

  std::string text() const {
    require(value_->is_string(), "a string");
    return printable(value_->get_ref<const std::string&>());
  }

  std::string text_if_present() const { return present() ? text() : ""; }

  bool flag() const {
    require(value_->is_boolean(), "true or false");
    return value_->get<bool>();
  }

  std::int64_t count() const {
    require(value_->is_number_integer() && value_->get<std::int64_t>() > 0, "a positive integer");
    return value_->get<std::int64_t>();
  }

  double number(double least, double greatest = greatest_figure) const {
    const bool within =
        value_->is_number() && least <= value_->get<double>() && value_->get<double>() <= greatest;
    if (!within) require(false, fmt::format("a number from {} to {}", least, greatest));
    return value_->get<double>();
  }

  double positive() const { return number(least_figure); }

  std::optional<double> positive_if_present() const {
    return present() ? std::optional(positive()) : std::nullopt;
  }

 private:
  const Json* value_;
  std::string path_;
};

Time read_time(const Field& timings, const std::string& library) {
  const Field time = timings[library];
  return {printable(library), time["route"].text(), time["seconds"].positive(),
          time["spread"].number(0), time["first_call_seconds"].number(0)};
}

Record read_record(const Field& entry) {
  Record record;
  record.matrix = entry["matrix"].text();
  record.rows = entry["rows"].count();
  record.cols = entry["cols"].count();
  record.nnz = entry["nnz"].count();
  record.group = entry["group"].text();
  record.batch = entry["batch"].count();
  record.width = entry["width"].count();
  record.dtype = entry["dtype"].text();
  record.mode = entry["mode"].text();
  record.layout = entry["layout"].text();
  record.threads = entry["threads"].count();
  record.correct = entry["correct"].flag();
  record.flops = entry["flops"].positive_if_present();
  record.bytes = entry["bytes"].positive_if_present();
  record.ceiling_seconds = entry["ceiling_seconds"].positive_if_present();
  record.strategy = entry["strategy"].text_if_present();
  record.verdict = entry["verdict"].text_if_present();
  record.noisy = entry["noisy"].present() && entry["noisy"].flag();

  const Field timings = entry["timings"];
  record.ours = read_time(timings, "spgrad");
  record.gflops = timings["spgrad"]["gflops"].positive();
  // Not every other timing is a peer's, but each peer has a ratio.
  for (const std::string& library : entry["ratios"].keys()) {
    if (library != "best") record.peers.push_back(read_time(timings, library));
  }
  return record;
}

Roof read_roof(const Field& rates) {
  const auto bandwidth = [](const Field& level) {
    return Bandwidth{level["name"].text(), level["bytes_per_second"].positive()};
  };
  return {rates["threads"].count(), rates["float32_flops"].positive(),
          rates["float64_flops"].positive(), rates["levels"].list(bandwidth)};
}

Pattern read_pattern(const Field& matrix) {
  const Field density = matrix["density"];
  auto grid = density.list([](const Field& row) {
    return row.list([](const Field& block) { return block.number(0, 1); });
  });
  for (const auto& row : grid) density.require(row.size() == grid[0].size(), "rectangular");
  return {matrix["name"].text(), matrix["rows"].count(), matrix["cols"].count(),
          matrix["nnz"].count(), std::move(grid)};
}

std::string read_versions(const Field& versions) {
  std::string text = "spgrad " + versions["spgrad"].text();
  for (const std::string& library : versions.keys()) {
    if (library == "spgrad") continue;
    text += fmt::format(", {} {}", printable(library), versions[library].text());
  }
  return text;
}

Run read_run(const Field& document) {
  Run run;
  run.cases = document["cases"].list(read_record);
  run.cpu = document["cpu"].text();
  if (document["gpu"].present()) run.gpu = document["gpu"].text();
  run.versions = read_versions(document["versions"]);
  if (document["mkl_kernels"].present()) {
    run.mkl_kernels = document["mkl_kernels"].text();
    run.versions += fmt::format(", with MKL's {} kernels", *run.mkl_kernels);
  }
  run.rounds = document["rounds"].count();
  run.round_ms = document["round_ms"].positive();
  if (document["machine"].present()) run.roofs = document["machine"]["rates"].list(read_roof);
  if (document["matrices"].present()) run.patterns = document["matrices"].list(read_pattern);
  return run;
}

template <class Input>
Run parse(Input& input, std::string_view source) {
  std::string reason;
  try {
    const Json document = Json::parse(input);
    return read_run(Field(document, ""));
  } catch (const Json::parse_error& error) {  // its own message quotes the file's raw bytes
    reason = fmt::format("invalid JSON at byte {}", error.byte);
  } catch (const Json::out_of_range&) {
    reason = "a number is too large";
  } catch (const std::domain_error& error) {
    reason = error.what();
  }
  throw std::runtime_error(
      fmt::format("{} is not a report from spgrad-bench --json: {}", source, reason));
}

}  // namespace

Run parse_run(std::string_view document, std::string_view source) {
  return parse(document, source);
}

Run load_run(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    const int reason = file ? EISDIR : errno;
    throw std::system_error(reason, std::generic_category(), "cannot read " + path);
  }
  return parse(file, path);
}

}  // namespace spgrad::bench::reports
