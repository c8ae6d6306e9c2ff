// The pool of workers, and how many it may use.
#include <algorithm>
#include <atomic>
#include <boost/test/unit_test.hpp>
#include <climits>
#include <fstream>
#include <future>
#include <stdexcept>
#include <vector>

#include "io/scratch_folder.hpp"
#include "src/core/control_group.hpp"
#include "src/core/thread_pool.hpp"

namespace spgrad::test {
namespace {

// Stands in for a container's /proc and /sys.
int quota_with(const std::vector<std::pair<const char*, const char*>>& files) {
  const io_test::ScratchFolder scratch;
  const std::filesystem::path& root = scratch.folder();
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
  return detail::cpu_quota(root);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(workers)

BOOST_AUTO_TEST_CASE(each_part_runs_once_however_callers_compete_and_nest) {
  const auto call = [] {
    std::vector<int> runs(35, 0);
    for (int round = 0; round < 200; ++round) {
      detail::run_on_pool(7, 8, [&](int outer) {
        detail::run_on_pool(5, 8, [&](int inner) { ++runs[5 * outer + inner]; });
      });
    }
    return std::ranges::count(runs, 200) == 35;
  };
  std::vector<std::future<bool>> callers(3);
  for (auto& caller : callers) caller = std::async(std::launch::async, call);
  for (auto& caller : callers) BOOST_TEST(caller.get());
}

BOOST_AUTO_TEST_CASE(the_first_failure_is_rethrown_once_all_parts_have_ended) {
  std::atomic<int> ended = 0;
  const auto part = [&](int index) {
    ++ended;
    if (index == 2) throw std::domain_error("first");
    if (index > 2) throw std::range_error("later");
  };
  BOOST_CHECK_THROW(detail::run_on_pool(6, 4, part), std::domain_error);
  BOOST_TEST(ended == 6);
}

BOOST_AUTO_TEST_CASE(a_container_has_the_tightest_quota_above_it) {
  const char* groups = "proc/self/cgroup";
  BOOST_TEST(quota_with({{groups, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "200000 100000\n"}}) == 2);
  BOOST_TEST(quota_with({{groups, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "5000 100000\n"}}) == 1);
  BOOST_TEST(quota_with({{groups, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}) ==
             INT_MAX);
  BOOST_TEST(quota_with({{groups, "0::/pod/app\n"},
                         {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                         {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"}}) == 3);
  BOOST_TEST(quota_with({{groups, "5:cpuset:/\n4:cpu,cpuacct:/docker/a1\n"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == 4);
  BOOST_TEST(quota_with({}) == INT_MAX);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
