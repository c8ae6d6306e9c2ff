// Hosts that fork, give threads small stacks, or cap their address space.
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <csignal>
#include <fstream>
#include <functional>
#include <future>

#include "io/binary_files.hpp"
#include "io/scratch_folder.hpp"
#include "support/fixtures.hpp"
#include "support/pivoting_systems.hpp"

namespace spgrad::test {
namespace {

// Whether `job` returns true in a child process, rather than hanging or dying.
bool succeeds_in_child(const std::function<bool()>& job) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int fault : {SIGALRM, SIGSEGV, SIGABRT}) signal(fault, SIG_DFL);
    alarm(60);
    try {
      _exit(job() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

CsrTensor grid(Index side, DType dtype) { return laplacian(side, side, {dtype}, 1).to_csr(); }

// The rows of a grid add up to 1. It is work enough for several threads.
bool multiplies_rightly(const CsrTensor& a) {
  const Tensor y = matmul(a, ones({a.shape()[1], 32}));
  return sum(y).item<double>() == static_cast<double>(y.numel());
}

// Takes every lock of the library, and builds every kind of plan.
bool trains(const CsrTensor& shared, const Tensor& weight) {
  const CsrTensor fresh = grid(6, DType::float32);
  const SolveOptions options{.method = Method::lu, .report = std::make_shared<SolveReport>()};
  const Tensor x = solve(matmul(fresh, fresh) + fresh, weight, options);
  sum(x).backward();
  release_scratch();
  return multiplies_rightly(shared) && weight.grad() && std::abs(sum(x).item<double>() - 18) < 1e-3;
}

void expect_forks_during(int count, const std::function<bool()>& background,
                         const std::function<bool()>& child) {
  std::atomic<bool> stop = false;
  auto other_thread = std::async(std::launch::async, [&] {
    bool is_right = true;
    while (!stop) is_right = background() && is_right;
    return is_right;
  });
  int forks = 0;
  while (forks < count && succeeds_in_child(child)) ++forks;
  stop = true;
  BOOST_TEST(forks == count);
  BOOST_TEST(other_thread.get());
}

bool runs_on_small_stack(std::function<void()> job) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{128} << 10);
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  return pthread_create(&thread, &attributes, run, &job) == 0 && pthread_join(thread, nullptr) == 0;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(processes, RestoreRuntime)

// First, so that no worker has been started, and the child can't reuse its stack.
BOOST_AUTO_TEST_CASE(a_product_does_without_a_worker_that_cannot_start) {
  set_num_threads(1);
  const CsrTensor a = grid(40, DType::float32);
  BOOST_TEST(succeeds_in_child([&] {
    set_num_threads(8);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t cap = pages * getpagesize() + (rlim_t{2} << 20);
    const rlimit limit{cap, cap};
    return setrlimit(RLIMIT_AS, &limit) == 0 && multiplies_rightly(a);
  }));
}

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_works_while_another_thread_trains) {
  set_num_threads(4);
  const CsrTensor a = grid(40, DType::float32);
  const Tensor weight = ones({36}).requires_grad_();
  const auto step = [&] { return trains(a, weight); };
  expect_forks_during(3000, step, step);
}

BOOST_AUTO_TEST_CASE(or_while_it_recycles_large_blocks) {
  const auto allocate = [] { return empty({100'000}).numel() + empty({50'000}).numel() > 0; };
  expect_forks_during(1000, allocate, allocate);
}

BOOST_AUTO_TEST_CASE(or_while_it_saves_and_loads) {
  const io_test::ScratchFolder scratch;
  const CsrTensor a = grid(3, DType::float32);
  save(scratch.folder() / "shared.npz", a);
  const auto round_trip = [&](const char* name) {
    save(scratch.folder() / name, load_csr(scratch.folder() / "shared.npz"));
    return load_csr(scratch.folder() / name).nnz() == a.nnz();
  };
  expect_forks_during(
      300, [&] { return round_trip("parent.npz"); }, [&] { return round_trip("child.npz"); });
}

// libarchive converts the names in a pax header with iconv, which takes a lock.
BOOST_AUTO_TEST_CASE(or_while_it_reads_a_tar_archive) {
  using io_test::tar_member;
  const io_test::ScratchFolder scratch;
  const auto path = scratch.folder() / "a.tar";
  std::ofstream(path) << tar_member("PaxHeader", "14 path=a.mtx\n", 'x') << tar_member("a.mtx", "")
                      << io_test::tar_end();
  const auto lists = [&] { return tensor_names(path).size() == 1; };
  expect_forks_during(10000, lists, lists);
}

BOOST_AUTO_TEST_CASE(solvers_run_on_a_small_stack) {
  for_solver_dtypes([](Options options) {
    for_methods(all_methods, [&](Method method) {
      BOOST_TEST(succeeds_in_child([&] {
        return runs_on_small_stack([&] {
          for (const CooTensor& mesh :
               {laplacian(8000, 1, options, 1), laplacian(60, 60, options, 1)}) {
            const CsrTensor a = mesh.to_csr().requires_grad_();
            const Tensor b = ones({a.shape()[0]}, options);
            const Tensor x =
                solve(a, b, {.method = method, .preconditioner = Preconditioner::incomplete});
            real(sum(x) + (method == Method::cholesky ? logdet(a).to(x.dtype()) : sum(b)))
                .backward();
          }
        });
      }));
    });
  });
}

BOOST_AUTO_TEST_CASE(nested_dissection_runs_on_a_small_stack) {
  Random random(1);
  for (const CsrTensor& a :
       {cube(24, 1), pivoting_system(random, Kind::definite, DType::float64, 4000, 5, 500)}) {
    BOOST_TEST(succeeds_in_child(
        [&] { return runs_on_small_stack([&] { factorize(a).inverse_diagonal(); }); }));
  }
}

BOOST_AUTO_TEST_CASE(products_run_on_a_small_stack) {
  for (const DType dtype : all_dtypes) {
    BOOST_TEST(succeeds_in_child([&] {
      return runs_on_small_stack([&] {
        const CsrTensor a = grid(60, DType::float64).to(dtype);
        for (const Shape& shape : {Shape{3600}, Shape{3600, 200}, Shape{8, 3600, 3}}) {
          const Tensor x = ones(shape, {dtype});
          sum(matmul(freeze(a), matmul(matmul(a, a), x)));
        }
        const Tensor wide = ones({3600, 200}, {dtype});
        sddmm(a, wide, wide.transpose());
        matmul(wide.transpose(), wide);
      });
    }));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace spgrad::test
