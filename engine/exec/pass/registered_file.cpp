#include "engine/exec/pass/registered_file.hpp"

#include <algorithm>
#include <utility>

#include "engine/trace/nvtx.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

/// More cores than these read a file as fast as one of them registers it.
constexpr int max_threads = 4;
constexpr std::size_t min_input = 96 * mib;

/// The reading is timed over so many bytes, once it is under way.
constexpr std::size_t warm_up_bytes = mib;
constexpr std::size_t read_trial_bytes = 4 * mib;

/// Registering ends once the pass is this far behind where reading would have taken it.
constexpr std::size_t max_lag = 32 * mib;

/// While a piece is registered or unregistered, other threads cannot launch a kernel.
constexpr std::size_t max_piece = 32 * mib;
constexpr std::size_t min_piece = mib;

}  // namespace

bool RegisteredFile::suits(Job& job, const IndexedSource& source, std::size_t bytes) {
  const auto has_piece_at = [&](std::size_t quarters) {
    const FileRun run = file_run_of(source, whole_units(bytes / 4 * quarters, page_size));
    return run.file != nullptr && run.bytes >= min_piece / 4;
  };
  return bytes >= min_input && job.devices().threads() <= max_threads &&
         (has_piece_at(1) || has_piece_at(2) || has_piece_at(3)) && job.has_gpu_to_itself();
}

RegisteredFile::RegisteredFile(Job& job, const IndexedSource& source, std::size_t bytes,
                               Stream upload)
    : device_(*job.device().device),
      source_(source),
      bytes_(bytes),
      upload_(upload),
      threads_(job.devices().threads()),
      reservation_(job.runtime().host_budget().try_reserve(2 * max_piece, 0)),
      has_stopped_(!reservation_) {}

RegisteredFile::~RegisteredFile() {
  if (loan_) {
    device_.drain(upload_);
  }
}

Lender::Offer RegisteredFile::offer(std::uint64_t first, std::size_t max_read) {
  const std::scoped_lock lock(mutex_);
  Offer offer{max_read};
  if (loan_ && first < loan_->first) {
    offer.bytes = std::min<std::size_t>(max_read, loan_->first - first);
  } else if (loan_ && first == loan_->first) {
    offer = loan_->data ? Offer{loan_->run.bytes, loan_->data.get()} : Offer();
  }
  offered_ = first + offer.bytes;
  return offer;
}

bool RegisteredFile::has_work(std::uint64_t sent) {
  sent_ = sent;
  if (loan_) {
    return sent >= loan_->end();
  }
  if (has_stopped_ || sent < warm_up_bytes) {
    return false;
  }
  if (timed_from_ == 0) {
    timed_from_ = sent;
    timed_since_ = Clock::now();
  }
  return sent >= timed_from_ + read_trial_bytes;
}

// The copies of the piece before run while the next is registered, so little is left to wait for.
void RegisteredFile::work() {
  const double seconds = to_seconds(Clock::now() - timed_since_);
  const auto progress = static_cast<double>(sent_ - timed_from_);
  read_rate_ = read_rate_ != 0 ? read_rate_ : progress / seconds;
  const bool lags = progress + max_lag < read_rate_ * seconds;
  std::unique_lock lock(mutex_);
  std::optional<Loan> copied = std::exchange(loan_, lags ? std::nullopt : find_piece());
  lock.unlock();
  if (loan_) {
    const Clock::time_point start = Clock::now();
    std::shared_ptr<const std::byte> data = register_run(loan_->run);
    register_seconds_ = to_seconds(Clock::now() - start);
    const std::scoped_lock publishing(mutex_);
    loan_->data = std::move(data);
    if (!loan_->data) {
      loan_.reset();
    }
  }
  has_stopped_ = !loan_;
  unregister(std::move(copied));
}

void RegisteredFile::finish() { unregister(std::exchange(loan_, std::nullopt)); }

// The gap before it is what the workers read while it is being registered.
std::optional<RegisteredFile::Loan> RegisteredFile::find_piece() {
  const double workers_rate = read_rate_ * (threads_ - 1) / threads_;
  const auto gap = std::min(static_cast<std::size_t>(workers_rate * register_seconds_), max_piece);
  const std::size_t element = size_of(source_.info().dtype);
  for (std::uint64_t first = offered_ + (gap / page_size * page_size);
       first + min_piece <= bytes_;) {
    FileRun run = file_run_of(source_, first);
    run.bytes = std::min<std::size_t>(run.bytes, bytes_ - first);
    if (run.file != nullptr && run.bytes >= min_piece) {
      run.bytes = whole_units(std::min(run.bytes, max_piece), element);
      return Loan{first, run};
    }
    first += round_up(run.bytes, element);
  }
  return std::nullopt;
}

// It does not throw, since the piece before is still being copied. Reading then says what is wrong.
std::shared_ptr<const std::byte> RegisteredFile::register_run(const FileRun& run) const {
  const TraceRange range("register file", static_cast<std::int64_t>(run.bytes));
  const std::size_t lead = static_cast<std::size_t>(run.offset) % page_size;
  try {
    const std::shared_ptr<const std::byte> mapping = run.file->file().map(run.offset, run.bytes);
    if (mapping && device_.pin({mapping.get() - lead, round_up(lead + run.bytes, page_size)},
                               PinMode::read_only)) {
      return {mapping.get(), [&device = device_, mapping, lead](const std::byte* data) {
                device.unpin(data - lead);
              }};
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return nullptr;
}

void RegisteredFile::unregister(std::optional<Loan> copied) const {
  if (copied) {
    const FileRun& run = copied->run;
    const TraceRange range("unregister file", static_cast<std::int64_t>(run.bytes));
    device_.drain(upload_);
    copied->data.reset();
    run.file->require_unchanged(run.offset + static_cast<std::int64_t>(run.bytes));
  }
}

}  // namespace gpuferry::detail
