#include "cuda/stand_in/streams.hpp"

#include <algorithm>
#include <utility>

#include "cuda/stand_in/arena.hpp"
#include "cuda/stand_in/rules.hpp"

namespace spgrad::stand_in {
namespace {

struct Streams {
  Streams() {
    for (int device = 0; device < device_count; ++device) {
      all.emplace_back(device, Stream::Kind::default_stream);
    }
  }

  std::deque<Stream> all;  // clocks point into it, so destroyed streams stay
  std::map<cudaStream_t, Stream*> by_handle;
};

}  // namespace

cudaStream_t Stream::create(Kind kind) {
  Streams& streams = global<Streams>();
  Stream* stream = &streams.all.emplace_back(current_device, kind);
  return streams.by_handle.emplace(reinterpret_cast<cudaStream_t>(stream), stream).first->first;
}

void Stream::destroy(cudaStream_t handle) {
  require(global<Streams>().by_handle.erase(handle) == 1, "the stream doesn't exist");
}

Stream& Stream::of(cudaStream_t handle) {
  Streams& streams = global<Streams>();
  if (handle == nullptr) return streams.all[current_device];
  const auto found = streams.by_handle.find(handle);
  require(found != streams.by_handle.end(), "the stream doesn't exist");
  return *found->second;
}

bool Stream::is_after(const Clock& point) {
  add_implicit_waits();
  return has_waited_for(point);
}

void Stream::enqueue(const char* call, std::function<void()> work) {
  add_implicit_waits();
  push(call, std::move(work));
}

void Stream::enqueue_wait(const Clock& point) {
  if (has_waited_for(point)) return;
  for (const auto& [stream, count] : point) now_[stream] = std::max(now_[stream], count);
  push("a wait", [point] { run_until(point); });
}

bool Stream::has_waited_for(const Clock& point) {
  return std::all_of(point.begin(), point.end(), [&](const auto& entry) {
    return entry.first->finished_ >= entry.second || now_[entry.first] >= entry.second;
  });
}

void Stream::add_implicit_waits() {
  if (kind_ == Kind::non_blocking) return;
  const Kind partner = kind_ == Kind::blocking ? Kind::default_stream : Kind::blocking;
  for (const Stream& other : global<Streams>().all) {
    if (other.device_ == device_ && other.kind_ == partner) enqueue_wait(other.now_);
  }
}

void Stream::push(const char* call, std::function<void()> work) {
  queue_.push_back({call, std::move(work)});
  ++now_[this];
}

void Stream::run_until(const Clock& point) {
  for (const auto& [stream, count] : point) {
    while (stream->finished_ < count) {
      const Work& work = stream->queue_.front();
      obeys_rules(work.call, work.run);
      stream->queue_.pop_front();
      ++stream->finished_;
    }
  }
}

void wait_for(const Clock& point) {
  Stream::run_until(point);
  arena::seal();
}

void wait_for_device(int device) {
  for (const Stream& stream : global<Streams>().all) {
    if (stream.device_ == device) Stream::run_until(stream.now_);
  }
  arena::seal();
}

}  // namespace spgrad::stand_in
