#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

namespace gpuferry::detail {

class InputFile;

/// Some consecutive bytes of a source.
struct FileRun {
  std::size_t bytes = std::numeric_limits<std::size_t>::max();
  const InputFile* file = nullptr;  ///< Null unless they lie in it just as they are read.
  std::int64_t offset = 0;
  std::shared_ptr<const void> owner{};  ///< Of the file, unless the source keeps that open.
};

/// Lends a pipeline ranges of its input where they lie, in pinned memory. Those are copied to the
/// device from there, and the rest goes through the ring as usual.
///
/// Positions are bytes of the input, or of the wire if a decoder has one of its own. Within a run
/// of a file, the source cuts each piece as large as it is asked to.
class Lender {
 public:
  struct Offer {
    std::size_t bytes = 0;            ///< Zero: ask again.
    const std::byte* data = nullptr;  ///< Null: they have to be read into the ring.
  };

  virtual ~Lender() = default;

  /// How the input goes on from `first`, which is where the last piece ended. One that has to be
  /// read has at most `max_read` bytes. For any thread.
  [[nodiscard]] virtual Offer offer(std::uint64_t first, std::size_t max_read) = 0;

  /// Whether it has work, once the copies of the first `sent` bytes have been queued. This and
  /// `work` are for the driving thread.
  [[nodiscard]] virtual bool has_work(std::uint64_t sent) = 0;

  /// Pins or unpins a range. Other threads' calls into the driver wait meanwhile.
  virtual void work() = 0;
};

}  // namespace gpuferry::detail
