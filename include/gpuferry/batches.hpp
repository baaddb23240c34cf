#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gpuferry/array.hpp"
#include "gpuferry/scaler.hpp"

namespace gpuferry {

namespace detail {
class RunningEpoch;
class Loader;
class IterationTracker;
}  // namespace detail

/// One of the arrays of every batch.
struct BatchArray {
  std::size_t input = 0;  ///< Which input it comes from. Each is read once for all its arrays.

  /// The columns to take, by name or number, in this order. Default: those that the scaler names,
  /// else all numeric ones.
  std::vector<std::string> columns{};

  bool flat = false;  ///< For one column: gives shape (rows,) instead of (rows, 1).

  std::optional<Scaler> scaler{};  ///< A fitted one.

  /// Default: the scaler's output type, else the input's type.
  std::optional<DType> dtype{};
};

/// The order of the rows depends on these options and on the inputs alone: never on the device,
/// the threads or the budgets.
struct BatchOptions {
  std::int64_t batch_size = 0;       ///< Rows. The last batch may have fewer.
  std::vector<BatchArray> arrays{};  ///< Default: each input as it is.

  /// Arrays in memory are shuffled row by row. With a source among the inputs, blocks of rows are
  /// shuffled, and their rows then mixed in a window of `shuffle_rows`.
  bool shuffle = false;
  std::uint64_t seed = 0;
  std::optional<std::int64_t> shuffle_rows{};  ///< Default: 16 to 160 MiB of them.

  /// Every rank gets a share of the rows, and reads no others.
  int rank = 0;
  int world_size = 1;

  /// Leaves out the rows that would make a short batch, or need a repeat.
  bool drop_last = false;

  /// The first epoch loads the rank's rows into the device's memory, scaled, and every epoch takes
  /// them from there, shuffled row by row. The rank then keeps the same rows.
  bool cache = false;

  /// All ranks get the same number of rows: where those do not divide, some repeat one of
  /// another's. Without it each row goes to exactly one rank, and ranks may differ by a batch.
  bool even = true;
};

struct EpochStart {
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
};

/// A position in an epoch, the format's version, and what decides the order of the rows. Any rank
/// can resume from it. Store it as it is, such as in a JSON object.
using LoaderState = std::map<std::string, std::int64_t>;

/// One pass over the rows, read ahead of its use. It may outlive its `Batches` and their engine.
/// Destroying it stops the reading and frees its working memory. For one thread at a time.
class Epoch {
 public:
  Epoch() = default;
  Epoch(Epoch&&) noexcept = default;
  Epoch& operator=(Epoch&&) noexcept = default;
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;
  ~Epoch() = default;

  /// The next batch, or nothing at the end. Its arrays are complete, and nothing writes to them
  /// again. Small neighbours share an allocation of up to 2 MiB, so a stream that is recorded on
  /// one must outlive them all and the epoch.
  ///
  /// Any failure is the end. A value that cannot be scaled or converted is thrown after the batches
  /// that come before it or its shuffle window. A failure to read may come some batches early.
  [[nodiscard]] std::optional<std::vector<DeviceArray>> next();

 private:
  friend struct detail::Access;
  Epoch(std::shared_ptr<detail::RunningEpoch> pipeline,
        std::shared_ptr<detail::IterationTracker> tracker)
      : pipeline_(std::move(pipeline)), tracker_(std::move(tracker)) {}

  std::shared_ptr<detail::RunningEpoch> pipeline_;  ///< Null once no batch is left.
  std::shared_ptr<detail::IterationTracker> tracker_;
};

/// Inputs as batches on a device, epoch after epoch. Any number of threads may call it.
class Batches {
 public:
  Batches(Batches&&) noexcept = default;
  Batches& operator=(Batches&&) noexcept = default;
  Batches(const Batches&) = delete;
  Batches& operator=(const Batches&) = delete;
  ~Batches() = default;

  /// The batches in a whole epoch of this rank.
  [[nodiscard]] std::int64_t size() const;

  /// Those of its inputs so far, as in `RunReport::notes`. An epoch may add some.
  [[nodiscard]] std::vector<Message> notes() const;

  /// Starts an epoch: number 0 at first, and then each time the one after. It reads GPU and pinned
  /// inputs after the work that the caller has queued by now. The report is filled in at each
  /// epoch's end.
  ///
  /// The very first pass is not counted if it is dropped after one batch, so that a rank which
  /// looks at a batch stays in step with the others.
  [[nodiscard]] Epoch next_epoch();

  /// What `next_epoch` starts next. A forked child may ask too.
  [[nodiscard]] EpochStart next_start() const;

  /// Chooses what `next_epoch` starts next. The batches before `start_batch` are not read. By
  /// default that is 0, or the batch that `load_state_dict` has just restored in this same epoch.
  void set_epoch(std::int64_t epoch, std::optional<std::int64_t> start_batch = std::nullopt);

  /// The position after the last batch that was taken, whatever has been read ahead. Once `next`
  /// has returned nothing, it is the start of the next epoch. A forked child may ask too.
  [[nodiscard]] LoaderState state_dict() const;

  /// Makes `next_epoch` go on from a state of any rank. Throws for a position inside an epoch whose
  /// order differs from this loader's, as with another seed, batch size, length or world size.
  void load_state_dict(const LoaderState& state);

 private:
  friend struct detail::Access;
  explicit Batches(std::shared_ptr<detail::Loader> loader) : loader_(std::move(loader)) {}

  std::shared_ptr<detail::Loader> loader_;
};

}  // namespace gpuferry
