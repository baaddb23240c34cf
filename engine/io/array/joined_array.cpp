#include "engine/io/array/joined_array.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/io/array/element_run.hpp"
#include "engine/io/array/file_backed.hpp"
#include "engine/io/array/reordered_source.hpp"
#include "engine/io/array/spill.hpp"
#include "engine/io/array/streamed_array.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/widen.hpp"

namespace gpuferry::detail {
namespace {

using Parts = std::vector<std::shared_ptr<Source>>;

ArrayInfo joined_info(const Parts& parts) {
  ArrayInfo all{.dtype = DType::boolean, .shape = parts.front()->info().shape};
  const Shape first = all.shape;
  for (const auto& part : parts) {
    const ArrayInfo info = part->info();
    if (first.empty() || info.shape.empty() ||
        !std::ranges::equal(std::span(first).subspan(1), std::span(info.shape).subspan(1))) {
      throw Error(ErrorKind::data,
                  fmt::format("{} has the shape {} and {} has {}, so they cannot be joined along "
                              "the first axis. Name files whose rows are alike.",
                              parts.front()->name(), to_string(first), part->name(),
                              to_string(info.shape)));
    }
    all.dtype = common_dtype(all.dtype, info.dtype);
    all.shape.front() += &part == &parts.front() ? 0 : info.shape.front();
    static_cast<void>(byte_count(all.shape, all.dtype));
  }
  return all;
}

bool needs_reordering(const ArrayInfo& info) {
  return info.layout != Layout::rows && !is_dense(info.shape, {}, info.dtype, info.layout);
}

/// An indexed part in row order and in a wider type.
class IndexedPart {
 public:
  IndexedPart(const std::shared_ptr<IndexedSource>& source, DType wide)
      : source_(needs_reordering(source->info()) ? reordered(source) : source),
        own_(source->info().dtype),
        wide_(wide) {}

  void read(std::int64_t first, std::span<std::byte> target) const {
    if (own_ == wide_) {
      source_->read(first, target);
      return;
    }
    std::vector<std::byte> narrow(target.size() / size_of(wide_) * size_of(own_));
    source_->read(first, narrow);
    widen(*source_, narrow, own_, target, wide_);
  }

  [[nodiscard]] FileRun file_run(std::size_t first) const {
    return own_ == wide_ ? file_run_of(*source_, first) : FileRun();
  }

 private:
  std::shared_ptr<IndexedSource> source_;
  DType own_;
  DType wide_;
};

class JoinedIndexed final : public FileBacked {
 public:
  JoinedIndexed(const Parts& parts, std::string name)
      : info_(joined_info(parts)), name_(std::move(name)) {
    for (const auto& part : parts) {
      parts_.emplace_back(std::static_pointer_cast<IndexedSource>(part), info_.dtype);
      starts_.push_back(starts_.back() + element_count(part->info().shape));
    }
  }

  [[nodiscard]] ArrayInfo info() const override { return info_; }
  [[nodiscard]] std::string name() const override { return name_; }

  void read(std::int64_t first, std::span<std::byte> target) const override {
    check_run(first, target.size(), info_.dtype, starts_.back());
    const std::size_t size = size_of(info_.dtype);
    while (!target.empty()) {
      const auto end = std::ranges::upper_bound(starts_, first);
      const auto part = static_cast<std::size_t>(end - starts_.begin()) - 1;
      const std::size_t bytes =
          std::min(target.size(), static_cast<std::size_t>(*end - first) * size);
      parts_[part].read(first - starts_[part], target.first(bytes));
      first += static_cast<std::int64_t>(bytes / size);
      target = target.subspan(bytes);
    }
  }

  [[nodiscard]] FileRun file_run(std::size_t first) const override {
    const std::size_t size = size_of(info_.dtype);
    const auto end = std::ranges::upper_bound(starts_, static_cast<std::int64_t>(first / size));
    const auto part = static_cast<std::size_t>(end - starts_.begin()) - 1;
    FileRun run = parts_[part].file_run(first - (static_cast<std::size_t>(starts_[part]) * size));
    run.bytes = std::min(run.bytes, (static_cast<std::size_t>(*end) * size) - first);
    return run;
  }

 private:
  ArrayInfo info_;
  std::string name_;
  std::vector<IndexedPart> parts_;
  std::vector<std::int64_t> starts_{0};
};

/// The next elements of a serial source. None if they have not arrived.
std::vector<std::byte> next_elements(SerialSource& source, std::size_t bytes) {
  const Piece piece = source.next(bytes).value();
  std::vector<std::byte> elements(piece.max_bytes);
  if (!elements.empty()) {
    elements.resize(source.fill(piece, elements).bytes);
  }
  return elements;
}

/// For parts among which are pipes or compressed arrays. A part in the column layout is spilled
/// when its turn comes.
class JoinedSerial final : public StreamedArray {
 public:
  JoinedSerial(Parts parts, std::string name)
      : StreamedArray({joined_info(parts)}, std::move(name)), parts_(std::move(parts)) {}

  [[nodiscard]] bool can_rewind() const override {
    return std::ranges::all_of(parts_, [](const auto& part) {
      const auto* serial = dynamic_cast<const SerialSource*>(part.get());
      return serial == nullptr || serial->can_rewind();
    });
  }

  void rewind() override {
    start_over();
    entered_ = 0;
    done_ = elements_ = 0;
  }

 private:
  std::vector<std::byte> receive(std::size_t wanted) override {
    while (done_ == elements_) {
      enter(parts_[entered_++]);
    }
    const std::size_t count = std::min(wanted / element_size(), elements_ - done_);
    std::vector<std::byte> wide;
    if (indexed_) {
      wide.resize(count * element_size());
      indexed_->read(static_cast<std::int64_t>(done_), wide);
      done_ += count;
      return wide;
    }
    const std::vector<std::byte> own = next_elements(*serial_, count * size_of(own_));
    const std::size_t got = own.size() / size_of(own_);
    if (!spill_) {
      wide.resize(got * element_size());
      widen(*serial_, own, own_, wide, info().dtype);
      done_ += got;
      return wide;
    }
    spill_->write(static_cast<std::int64_t>(spilled_), own);
    spilled_ += got;
    if (spilled_ == elements_) {
      spill_->commit(serial_->info().shape);
      indexed_.emplace(spill_->source(), info().dtype);
    }
    return wide;
  }

  void enter(const std::shared_ptr<Source>& part) {
    const ArrayInfo stored = part->info();
    own_ = stored.dtype;
    elements_ = static_cast<std::size_t>(element_count(stored.shape));
    done_ = spilled_ = 0;
    indexed_.reset();
    spill_.reset();
    serial_ = dynamic_cast<SerialSource*>(part.get());
    if (serial_ == nullptr) {
      indexed_.emplace(std::static_pointer_cast<IndexedSource>(part), info().dtype);
      return;
    }
    if (serial_->can_rewind()) {
      serial_->rewind();
    }
    if (needs_reordering(stored)) {
      spill_ = make_spill(part->name());
      spill_->begin(stored);
    }
  }

  Parts parts_;
  std::size_t entered_ = 0;

  // Of the part that was entered last.
  DType own_ = DType::boolean;
  std::size_t elements_ = 0;
  std::size_t done_ = 0;
  std::size_t spilled_ = 0;
  SerialSource* serial_ = nullptr;
  std::shared_ptr<Spill> spill_;
  std::optional<IndexedPart> indexed_;
};

}  // namespace

std::shared_ptr<Source> joined_array(Parts parts, std::string name) {
  // An empty list is saved with no shape to its rows.
  if (std::ranges::any_of(parts, [](const auto& part) { return part->info().shape.size() > 1; })) {
    std::erase_if(parts, [](const auto& part) { return part->info().shape == Shape{0}; });
  }
  const auto is_indexed = [](const auto& part) {
    return dynamic_cast<const IndexedSource*>(part.get()) != nullptr;
  };
  if (std::ranges::all_of(parts, is_indexed)) {
    return std::make_shared<JoinedIndexed>(parts, std::move(name));
  }
  return std::make_shared<JoinedSerial>(std::move(parts), std::move(name));
}

}  // namespace gpuferry::detail
