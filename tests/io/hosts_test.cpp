// Loading and saving in a program that has its own signal handlers, or small stacks.
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <chrono>
#include <csignal>
#include <future>
#include <spgrad/spgrad.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "binary_files.hpp"
#include "scratch_files.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

namespace {

using namespace spgrad;
using namespace spgrad::io_test;
using namespace spgrad::test;

// Handles SIGUSR1 without SA_RESTART, so that it makes a waiting system call fail.
class Interruptible {
 public:
  Interruptible() {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) {};
    sigaction(SIGUSR1, &action, &before_);
  }
  ~Interruptible() { sigaction(SIGUSR1, &before_, nullptr); }

 private:
  struct sigaction before_ {};
};

// Signals `reader` while it waits to open the pipe, and while it waits for each part of `content`.
void feed_with_signals(const std::stop_token& stop, const fs::path& pipe, std::string_view content,
                       pthread_t reader) {
  const auto interrupt = [&] {
    for (int i = 0; i < 5; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      pthread_kill(reader, SIGUSR1);
    }
  };
  interrupt();
  // Opening fails until the reader has the pipe open. If it has given up, so does this.
  int out = -1;
  while (out < 0 && !stop.stop_requested()) {
    out = open(pipe.c_str(), O_WRONLY | O_NONBLOCK);
    interrupt();
  }
  // A second reader, so that a write can't raise SIGPIPE.
  const int spare = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  for (const std::size_t part = content.size() / 3 + 1; !content.empty();) {
    const ssize_t count = write(out, content.data(), std::min(part, content.size()));
    if (count < 0) break;
    content.remove_prefix(count);
    interrupt();
  }
  close(spare);
  close(out);
}

void on_a_small_stack(Call call) {
  std::packaged_task<void()> task(call);
  std::future<void> outcome = task.get_future();
  const auto run = [](void* given) -> void* {
    (*static_cast<decltype(task)*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  BOOST_REQUIRE(pthread_attr_setstacksize(&attributes, std::size_t{128} << 10) == 0);
  pthread_t thread{};
  BOOST_REQUIRE(pthread_create(&thread, &attributes, run, &task) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  outcome.get();
}

// The matrix [[7]] in each format that may come through a pipe. The index needs a shard "1".
std::vector<std::string> streams_of_seven() {
  const std::string text = general("1 1 1\n1 1 7\n" + std::string(3000, '%'));
  const std::string tensors = safetensors("{" + record("a", "1,1", "0,4") + "}", bytes<float>({7}));
  return {tensors,
          gzipped(tensors),
          text,
          gzipped(text),
          npy("<f8", "1, 1", bytes<double>({7})),
          tarred({{"a.mtx", text}}),
          gzipped(tarred({{"a.mtx.gz", gzipped(text)}})),
          R"({"weight_map": {"a": "1"}})"};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(files_in_a_host, Scratch)

BOOST_AUTO_TEST_CASE(a_signal_does_not_end_a_load_from_a_pipe) {
  const Interruptible interruptible;
  file(streams_of_seven().front(), "1");
  const fs::path pipe = folder() / "pipe";
  BOOST_REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  for (const std::string& content : streams_of_seven()) {
    const std::jthread writer(feed_with_signals, pipe, content, pthread_self());
    expect_values(load_dense(pipe), {7});
  }
}

BOOST_AUTO_TEST_CASE(every_format_loads_on_a_small_stack) {
  file(streams_of_seven().front(), "1");
  for (const std::string& content : streams_of_seven()) {
    const fs::path path = file(content);
    double total = 0;
    on_a_small_stack([&] {
      total = (load_dense(path) + load_csr(path).values() + load_coo(path).values()).item<double>();
    });
    BOOST_TEST(total == 21);
    file(content.substr(0, 20));
    BOOST_CHECK_THROW(on_a_small_stack([&] { load_csr(path); }), FileError);
  }
}

BOOST_AUTO_TEST_CASE(every_format_is_saved_on_a_small_stack) {
  const Tensor dense = Random(1).tensor({200, 100}, {DType::float64}).transpose(0, 1);
  const CsrTensor matrix = to_csr(dense);
  for (const std::string name : {"a.mtx", "a.mtx.gz", "a.npy", "a.npz"}) {
    const fs::path path = folder() / name;
    Tensors loaded;
    on_a_small_stack([&] {
      const auto save_and_load = [&](const auto& source) {
        save(path, source);
        loaded.push_back(load_csr(path).to_dense());
      };
      if (name != "a.npz") save_and_load(dense);
      if (name != "a.npy") save_and_load(matrix);
    });
    for (const Tensor& result : loaded) expect_equal(result, dense);
  }
}

BOOST_AUTO_TEST_SUITE_END()
