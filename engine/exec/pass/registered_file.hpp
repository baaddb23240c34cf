#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/exec/job.hpp"
#include "engine/io/array/file_backed.hpp"
#include "engine/pipeline/lender.hpp"

namespace gpuferry::detail {

/// Spares a few cores the copy of a file into the ring. The driving thread maps the file piece by
/// piece. It registers each piece with CUDA while the one before is being copied, and then
/// unregisters that one. The workers read the gaps that it leaves between the pieces.
///
/// Whether that pays depends on the cores and on the size of the page cache's folios. So the start
/// of the input is only read, and timed, and pieces are registered for as long as that is faster.
///
/// The host never touches a mapping, so a file that shrinks is an error and never SIGBUS.
/// Unregistering waits for all work on the GPU, so see `suits`. It borrows its arguments.
class RegisteredFile final : public Lender {
 public:
  using RunAt = std::function<FileRun(std::uint64_t first)>;

  /// Whether so many bytes of files are enough, the cores are few, and the job's caller is waiting
  /// with no work queued.
  [[nodiscard]] static bool suits(Job& job, std::size_t bytes);

  /// The same for a source, which also has to lie in files.
  [[nodiscard]] static bool suits(Job& job, const IndexedSource& source, std::size_t bytes);

  /// `upload` is the stream of the copies.
  RegisteredFile(Job& job, const IndexedSource& source, std::size_t bytes, Stream upload);

  /// For a decoder's wire, in whole cache lines. Its kernels take longer than its copies, and
  /// unregistering waits for them. So pieces stay registered as long as the host's budget allows.
  RegisteredFile(Job& job, RunAt run_at, std::size_t bytes, Stream upload);

  RegisteredFile(const RegisteredFile&) = delete;
  RegisteredFile& operator=(const RegisteredFile&) = delete;
  ~RegisteredFile() override;

  [[nodiscard]] Offer offer(std::uint64_t first, std::size_t max_read) override;
  [[nodiscard]] bool has_work(std::uint64_t sent) override;
  void work() override;

  /// Once all copies are queued: waits for them, and unregisters the last pieces. Throws if a file
  /// has changed.
  void finish();

 private:
  /// A range of the input that is copied from a mapping.
  struct Loan {
    std::uint64_t first = 0;
    FileRun run;
    std::shared_ptr<const std::byte> data{};  ///< Null until it is registered. It unregisters it.

    [[nodiscard]] std::uint64_t end() const noexcept { return first + run.bytes; }
  };

  RegisteredFile(Job& job, RunAt run_at, std::size_t unit, std::size_t max_copied, Stream upload);

  [[nodiscard]] bool wants_piece(std::uint64_t sent);
  [[nodiscard]] std::optional<Loan> find_piece();
  [[nodiscard]] bool holds_too_much() const noexcept;
  [[nodiscard]] std::shared_ptr<const std::byte> register_run(const FileRun& run) const;
  void end_loan();
  void unregister_copied();

  Device& device_;
  RunAt run_at_;
  std::size_t unit_;        ///< Pieces start and end at its multiples.
  std::size_t max_copied_;  ///< In bytes.
  Stream upload_;
  int threads_;
  std::optional<Budget::Reservation> reservation_;

  // For the driving thread.
  bool has_stopped_;
  std::vector<Loan> copied_;  ///< Their copies have been queued, and they are still registered.
  std::size_t copied_bytes_ = 0;
  std::uint64_t searched_ = 0;   ///< No piece starts before it.
  double read_rate_ = 0;         ///< In bytes a second.
  double register_seconds_ = 0;  ///< Of the last piece.
  std::uint64_t timed_from_ = 0;
  Clock::time_point timed_since_;

  std::mutex mutex_;
  std::optional<Loan> loan_;  ///< The latest. Only the driving thread changes it.
  std::uint64_t offered_ = 0;
};

}  // namespace gpuferry::detail
