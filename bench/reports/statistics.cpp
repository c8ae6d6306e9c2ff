#include "statistics.hpp"

#include "support/text.hpp"

namespace spgrad::bench::reports {

Records all_cases(const Run& run) {
  Records records;
  records.reserve(run.cases.size());
  for (const Record& record : run.cases) records.push_back(&record);
  return records;
}

std::vector<Records> summary_sets(const Records& records) {
  std::vector<Records> sets;
  for (const std::string& series : distinct(records, &Record::series)) {
    const Records members = where(records, &Record::series, series);
    for (const std::int64_t threads : distinct(members, &Record::threads)) {
      sets.push_back(where(members, &Record::threads, threads));
    }
  }
  return sets;
}

const Record* worst_case(const Records& records) {
  const Record* worst = nullptr;
  for (const Record* record : records) {
    if (record->peers.empty()) continue;
    if (worst == nullptr || record->speedup() < worst->speedup()) worst = record;
  }
  return worst;
}

std::size_t count_noisy(const Records& records) {
  return std::ranges::count_if(records, &Record::noisy);
}

std::vector<std::string> warnings(const Records& records) {
  std::vector<std::string> sentences;
  if (const std::size_t wrong = where(records, &Record::correct, false).size(); wrong > 0) {
    sentences.push_back(counted(wrong, "case") + " had a wrong result.");
  }
  if (const std::size_t noisy = count_noisy(records); noisy > 0) {
    sentences.push_back(counted(noisy, "case") + " had times too noisy to trust.");
  }
  return sentences;
}

std::vector<std::string> peer_names(const Run& run) {
  std::vector<std::string> names;
  for (const Record& record : run.cases) {
    for (const Time& peer : record.peers) add_once(names, peer.library);
  }
  return names;
}

}  // namespace spgrad::bench::reports
