#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/exec/memory_view.hpp"
#include "engine/io/table/dataset.hpp"
#include "engine/memory/copy_loop.hpp"
#include "gpuferry/operand.hpp"

namespace gpuferry::detail {

class DeviceSegments;
class EncodedSource;
class PackedSource;
class PinnedView;

namespace csv {
struct ScannedText;
}

/// A job's input, as an array in a storage order. Exactly one of `memory`, `indexed`, `serial` and
/// `segments` is set, once `choose_columns` has seen it.
struct JobInput {
  JobInput(const Input& input, Platform& platform);
  explicit JobInput(MemoryView view);
  explicit JobInput(const std::shared_ptr<Source>& source);
  /// The segments are borrowed.
  JobInput(DeviceSegments& scattered, ArrayInfo array)
      : info(std::move(array)), segments(&scattered) {}

  [[nodiscard]] bool knows_length() const noexcept {
    return info.shape.empty() || info.shape.front() != unknown_length;
  }

  /// Zero while the length is unknown.
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] bool is_empty() const { return knows_length() && bytes() == 0; }

  [[nodiscard]] bool can_rewind() const { return !serial || serial->can_rewind(); }
  [[nodiscard]] std::optional<int> gpu() const { return memory ? memory->gpu() : std::nullopt; }

  /// Whether it is a table over the caller's memory, of which some buffer of numbers passes the
  /// test.
  [[nodiscard]] bool any_table_memory(const std::function<bool(ByteRange)>& test) const;

  /// Its memory, if a kernel or a plain copy can take it as it lies.
  [[nodiscard]] std::byte* plain() const;

  /// Null unless its elements are in pinned memory that kernels can read.
  [[nodiscard]] std::shared_ptr<const PinnedView> pinned() const;

  /// Null unless its elements are a packed source's, all of them and in their order.
  [[nodiscard]] const PackedSource* packed() const;

  /// From now on its elements, their shape and their order are this source's.
  void read_from(const std::shared_ptr<Source>& source);

  /// From now on it is read in this order, which its fill or a gather brings about. A serial
  /// source cannot be, unless both orders are the same.
  void read_as(Layout layout);

  /// "features.npy: ", or nothing for an input with no name.
  [[nodiscard]] std::string prefix() const { return name.empty() ? name : name + ": "; }

  /// What has been left out of it or assumed so far.
  [[nodiscard]] std::vector<Message> notes() const;

  /// For a job that has not chosen its columns, to which those that count as text are news.
  /// `are_left_out`: they are not passed through either.
  void record_text_columns(bool are_left_out);

  ArrayInfo info;
  std::string name;
  Place place = Place::host;  ///< Where the caller holds it to be.
  std::optional<MemoryView> memory;
  std::shared_ptr<IndexedSource> indexed;
  std::shared_ptr<SerialSource> serial;
  DeviceSegments* segments = nullptr;

  std::shared_ptr<EncodedSource> encoded;    ///< The elements of `serial`, for a GPU to decode.
  std::shared_ptr<const PinnedView> picked;  ///< Those of `indexed`, if they are pinned columns.
  bool fills_in_place = false;               ///< `serial` suits a `RingWriter` with no ring.

  /// Of a source that copies into the ring by a tuned loop. The ring is sized to suit it.
  std::optional<CopyLoop> fill_loop;

  std::shared_ptr<Source> given;  ///< The caller's source, whatever is read in its place.
  std::vector<Message> column_notes;

  std::shared_ptr<void> owner;  ///< Of `memory`, where that is a source's.
  bool is_managed = false;      ///< `memory` is a `ManagedArray`'s.

  bool leaves_columns = false;  ///< For a job with a sink: it does not take all of the input's.

  std::shared_ptr<Dataset> dataset;       ///< The table behind it, if there is one.
  std::vector<std::size_t> fields;        ///< Of `dataset`: those that its columns are.
  std::vector<DType> column_dtypes;       ///< As in `TableContext`.
  std::vector<std::int64_t> gpu_columns;  ///< Of `memory` on a GPU. Empty: all.

  /// Set if `dataset` is text that a GPU has surveyed. It keeps nothing there.
  std::shared_ptr<const csv::ScannedText> scanned;
};

/// Whether the row and column layouts of this shape are one and the same.
[[nodiscard]] bool has_one_order(const Shape& shape);

/// Where a device array's memory is. Nothing for other memory.
[[nodiscard]] std::optional<Location> location_of(const std::shared_ptr<DeviceBuffer>& buffer);

/// The type that scaled values of this input get, unless the caller names one.
[[nodiscard]] DType default_scaled_dtype(const ArrayInfo& input);

}  // namespace gpuferry::detail
