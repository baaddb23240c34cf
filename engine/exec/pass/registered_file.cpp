#include "engine/exec/pass/registered_file.hpp"

#include <algorithm>
#include <utility>

#include "engine/exec/job_executor.hpp"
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

/// Each may keep a file open.
constexpr std::size_t max_copied_pieces = 32;

/// What is free beside the two pieces that are in use and what a table's reader may hold, as far as
/// so many bytes need it.
std::size_t room_for_copied(Job& job, std::size_t bytes) {
  const Budget& budget = job.runtime().host_budget();
  const std::size_t taken = budget.used() + (2 * max_piece) + JobExecutor(job).memory();
  return std::min(
      {budget.limit() - std::min(budget.limit(), taken), bytes, max_copied_pieces * max_piece});
}

}  // namespace

bool RegisteredFile::suits(Job& job, std::size_t bytes) {
  return bytes >= min_input && job.devices().threads() <= max_threads && job.has_gpu_to_itself();
}

bool RegisteredFile::suits(Job& job, const IndexedSource& source, std::size_t bytes) {
  const auto has_piece_at = [&](std::size_t quarters) {
    const FileRun run = file_run_of(source, whole_units(bytes / 4 * quarters, page_size));
    return run.file != nullptr && run.bytes >= min_piece / 4;
  };
  return bytes >= min_input && (has_piece_at(1) || has_piece_at(2) || has_piece_at(3)) &&
         suits(job, bytes);
}

RegisteredFile::RegisteredFile(Job& job, const IndexedSource& source, std::size_t bytes,
                               Stream upload)
    : RegisteredFile(
          job,
          [&source, bytes](std::uint64_t first) {
            FileRun run = first < bytes ? file_run_of(source, first) : FileRun{0};
            run.bytes = std::min<std::size_t>(run.bytes, bytes - first);
            return run;
          },
          size_of(source.info().dtype), 0, upload) {}

RegisteredFile::RegisteredFile(Job& job, RunAt run_at, std::size_t bytes, Stream upload)
    : RegisteredFile(job, std::move(run_at), cache_line, room_for_copied(job, bytes), upload) {}

RegisteredFile::RegisteredFile(Job& job, RunAt run_at, std::size_t unit, std::size_t max_copied,
                               Stream upload)
    : device_(*job.device().device),
      run_at_(std::move(run_at)),
      unit_(unit),
      max_copied_(max_copied),
      upload_(upload),
      threads_(job.devices().threads()),
      reservation_(job.runtime().host_budget().try_reserve((2 * max_piece) + max_copied, 0)),
      has_stopped_(!reservation_) {}

RegisteredFile::~RegisteredFile() {
  if (loan_ || !copied_.empty()) {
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
  if (loan_ && sent < loan_->end()) {
    return false;
  }
  end_loan();
  if (wants_piece(sent)) {
    const std::scoped_lock lock(mutex_);
    loan_ = find_piece();
  }
  return loan_ || holds_too_much();
}

bool RegisteredFile::wants_piece(std::uint64_t sent) {
  if (has_stopped_ || sent < warm_up_bytes) {
    return false;
  }
  if (timed_from_ == 0) {
    timed_from_ = sent;
    timed_since_ = Clock::now();
  }
  if (sent < timed_from_ + read_trial_bytes) {
    return false;
  }
  const double seconds = to_seconds(Clock::now() - timed_since_);
  const auto progress = static_cast<double>(sent - timed_from_);
  read_rate_ = read_rate_ != 0 ? read_rate_ : progress / seconds;
  has_stopped_ = progress + max_lag < read_rate_ * seconds;
  return !has_stopped_;
}

// The copies of the piece before run while the next is registered, so little is left to wait for.
void RegisteredFile::work() {
  if (loan_) {
    const Clock::time_point start = Clock::now();
    std::shared_ptr<const std::byte> data = register_run(loan_->run);
    register_seconds_ = to_seconds(Clock::now() - start);
    const std::scoped_lock publishing(mutex_);
    loan_->data = std::move(data);
    if (!loan_->data) {
      loan_.reset();
      has_stopped_ = true;
    }
  }
  if (holds_too_much()) {
    unregister_copied();
  }
}

void RegisteredFile::finish() {
  end_loan();
  unregister_copied();
}

void RegisteredFile::end_loan() {
  if (loan_) {
    const std::scoped_lock lock(mutex_);
    copied_bytes_ += copied_.emplace_back(*std::move(loan_)).run.bytes;
    loan_.reset();
  }
}

bool RegisteredFile::holds_too_much() const noexcept {
  return copied_bytes_ > max_copied_ || copied_.size() > max_copied_pieces;
}

// The gap before it is what the workers read while it is being registered.
std::optional<RegisteredFile::Loan> RegisteredFile::find_piece() {
  const double workers_rate = read_rate_ * (threads_ - 1) / threads_;
  const auto gap = std::min(static_cast<std::size_t>(workers_rate * register_seconds_), max_piece);
  for (std::uint64_t first = std::max(searched_, offered_ + (gap / page_size * page_size));;) {
    FileRun run = run_at_(first);
    if (run.bytes == 0) {
      return std::nullopt;
    }
    if (run.file != nullptr && run.bytes >= min_piece) {
      run.bytes = whole_units(std::min(run.bytes, max_piece), unit_);
      return Loan{first, std::move(run)};
    }
    searched_ = first += round_up(run.bytes, unit_);
  }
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

void RegisteredFile::unregister_copied() {
  if (copied_.empty()) {
    return;
  }
  const TraceRange range("unregister file", static_cast<std::int64_t>(copied_bytes_));
  device_.drain(upload_);
  copied_bytes_ = 0;
  for (Loan& loan : std::exchange(copied_, {})) {
    loan.data.reset();
    loan.run.file->require_unchanged(loan.run.offset + static_cast<std::int64_t>(loan.run.bytes));
  }
}

}  // namespace gpuferry::detail
